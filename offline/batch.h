#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "offline/completion.h"

namespace tandem::offline {

// Completes lines on several threads, and hands them over in their order.
class Batch {
 public:
  struct Done {
    size_t line_number = 0;
    Completion completion;
  };

  using Work = std::function<Result<Completion>(const Line& line, const std::stop_token& stop)>;

  // `wake` is called when there is news. The lines must outlive this.
  Batch(const std::vector<Line>& lines, Work work, std::function<void()> wake);
  ~Batch() { Stop(); }

  void Start(size_t threads);

  // Those whose turn has come.
  std::vector<Done> Take();

  // Ends the work, and returns all that has not been taken, with gaps.
  std::vector<Done> Stop();

  // Lines that are complete, whether or not their turn has come.
  [[nodiscard]] size_t completed() const;
  // The first. No line is begun after it.
  [[nodiscard]] std::optional<Error> error() const;

 private:
  void Run(const std::stop_token& stop);

  const std::vector<Line>& lines_;
  const Work work_;
  const std::function<void()> wake_;

  mutable std::mutex mutex_;
  std::condition_variable_any room_;
  // Of `lines_`, this many have been begun, and this many taken.
  size_t begun_ = 0;
  size_t taken_ = 0;
  std::map<size_t, Done> waiting_;
  std::optional<Error> error_;

  std::vector<std::jthread> threads_;
};

}  // namespace tandem::offline
