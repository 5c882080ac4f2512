#include "router/verbatim_course.h"

#include <fmt/core.h>

#include "common/text.h"

namespace tandem::router {
namespace {

// Each costs a whole prefill, and means that decode is short of memory.
constexpr int kMaxContinuations = 32;

}  // namespace

v1::PrefillRequest& VerbatimCourse::RequestOf(const v1::Caller& caller) {
  *request_.mutable_caller() = caller;
  if (!request_.has_verbatim()) {
    v1::VerbatimRequest& verbatim = *request_.mutable_verbatim();
    verbatim.set_chat(original_.chat);
    verbatim.set_stream(original_.stream);
    // It has been read once already. The engines take only plain UTF-8.
    verbatim.set_body(DecodeText(original_.body).value());
  }
  return request_;
}

void VerbatimCourse::NoteOutput(const v1::Output& output) {
  can_repeat_ = can_repeat_ && output.verbatim().empty();
}

Status VerbatimCourse::NoteContinuation(const v1::Output& output) {
  if (output.continuation().empty()) {
    return {};
  }
  if (++continuations_ > kMaxContinuations) {
    can_repeat_ = false;
    return Error{Code::kResourceExhausted,
                 fmt::format("decode has dropped this request {} times, for want of memory",
                             continuations_)};
  }
  request_.mutable_verbatim()->set_body(output.continuation());
  request_.mutable_verbatim()->set_continued(true);
  can_repeat_ = true;
  return {};
}

void VerbatimCourse::StartOver() {
  request_.clear_verbatim();
}

}  // namespace tandem::router
