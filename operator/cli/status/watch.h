#pragma once

#include <optional>
#include <string>
#include <utility>

#include "common/result.h"
#include "operator/cli/status/report.h"

namespace tandem::cli {

struct Screen {
  int rows = 24;
  int columns = 80;
};

// Turns each new look at the deployments into what --watch prints, which is nothing if they have
// not changed.
class WatchPrinter {
 public:
  // `empty` is the sentence for no deployments.
  explicit WatchPrinter(std::string empty) : empty_(std::move(empty)) {}

  std::string JsonLine(const Result<Reports>& reports);

  // For a file or a pipe: the text, under the time.
  std::string Block(const Result<Reports>& reports, kube::WallTime now);

  // For a terminal: as much of the text as fits, over the last. An error is shown above the last
  // reports that came.
  std::string Redraw(const Result<Reports>& reports, kube::WallTime now, Screen screen);

 private:
  [[nodiscard]] std::string Text(const Result<Reports>& reports,
                                 std::optional<kube::WallTime> now) const;
  bool IsNew(const std::string& content);

  std::string empty_;
  std::string last_content_;
  // For Redraw: the last reports that came, and when.
  Reports known_;
  kube::WallTime known_at_;
};

}  // namespace tandem::cli
