#pragma once

#include <string_view>

#include "common/result.h"
#include "proto/instance.pb.h"

namespace tandem::router {

// What an external engine is sent for one request, from attempt to attempt. The router never sees
// its tokens, so a stream can go on elsewhere only from a continuation that the engine has made.
class VerbatimCourse {
 public:
  struct Original {
    bool chat = false;
    bool stream = false;
    // It must outlive the course.
    std::string_view body;
  };

  explicit VerbatimCourse(const Original& original) : original_(original) {}

  v1::PrefillRequest& RequestOf(const v1::Caller& caller);

  void NoteOutput(const v1::Output& output);
  // Takes the output's continuation, if it has one, for the next attempts.
  Status NoteContinuation(const v1::Output& output);
  // Forgets any continuation.
  void StartOver();

  [[nodiscard]] bool continued() const { return request_.verbatim().continued(); }
  // Whether another attempt would send the client nothing twice.
  [[nodiscard]] bool can_repeat() const { return can_repeat_; }

 private:
  const Original original_;
  // Filled in only once an external engine is to get it.
  v1::PrefillRequest request_;
  bool can_repeat_ = true;
  int continuations_ = 0;
};

}  // namespace tandem::router
