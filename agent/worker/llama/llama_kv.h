#pragma once

#include <llama.h>

#include <optional>
#include <string>
#include <string_view>

#include "agent/worker/split/kv_parts.h"
#include "common/result.h"

namespace tandem::worker {

// Moves a slot's KV out of and into a context: as llama.cpp's own state, or by head.
class LlamaKv {
 public:
  // The context must outlive this.
  explicit LlamaKv(llama_context& context) : context_(&context) {}

  // Goes by head from now on, if a trial shows that llama.cpp's state has the known layout. It
  // finds the format's magic and streams itself. Every slot must be empty.
  Status DivideByHead(split::KvFormat format);
  [[nodiscard]] bool by_head() const { return format_.has_value(); }

  // As in Backend.
  Result<std::string> Export(uint32_t slot);
  Status Import(uint32_t slot, std::string_view kv, uint32_t tokens);
  Status Cut(uint32_t slot, uint32_t tokens);
  void Clear(uint32_t slot);
  Status Scrub();

 private:
  // Into state_.
  Status GetState(uint32_t slot);
  Status SetState(uint32_t slot, std::string_view state, uint32_t tokens);
  Status TryRoundTrip(const split::KvFormat& format, uint32_t slot);

  llama_context* context_;
  std::optional<split::KvFormat> format_;
  // Kept between calls: touching new memory takes several times as long as copying into it.
  std::string state_;
};

}  // namespace tandem::worker
