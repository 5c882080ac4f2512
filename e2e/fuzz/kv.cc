// KV as decode receives it: the chunks of a transfer, and the parts that they add up to.
#include "agent/engine/native/kv_chunks.h"
#include "agent/worker/split/kv_parts.h"
#include "e2e/fuzz/target.h"

namespace tandem::fuzz {
namespace {

namespace split = worker::split;

void ConvertParts(const split::KvFormat& format, std::string_view input) {
  std::ignore = split::StateToParts(format, 0, input);
  for (const uint32_t tokens : {1, 2, 3}) {
    if (std::string state; split::PartsToState(format, 0, input, tokens, state).ok()) {
      Require(*split::StateToParts(format, 0, state) == input, "the parts do not come back");
    }
  }
}

}  // namespace

void Try(std::string_view input) {
  for (const bool transposed : {false, true}) {
    ConvertParts(
        {.magic = 7, .v_transposed = transposed, .layers = 1, .head_size = 2, .heads = {0, 1}},
        input);
  }

  agent::KvChunkChecker checker(input.size());
  uint64_t offset = 0;
  for (const std::string_view part : Cut(input)) {
    Require(checker.Accept(agent::MakeKvChunk(offset, std::string(part))).ok(), "a sound chunk");
    offset += part.size();
  }
  Require(checker.CheckComplete().ok(), "a whole transfer is refused");

  if (v1::KvChunk chunk; chunk.ParseFromArray(input.data(), input.size())) {
    const bool is_sound = agent::KvChunkChecker(input.size()).Accept(chunk).ok();
    Require(!is_sound || chunk.offset() == 0, "a transfer starts in its middle");
  }
}

}  // namespace tandem::fuzz
