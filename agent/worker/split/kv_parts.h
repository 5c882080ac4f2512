#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "agent/worker/split/model_shape.h"
#include "common/result.h"

// Converts between llama.cpp's state of one sequence, in F16, and one part for each KV head.
//
// The state is not a public format. It has:
//   u32 magic, i32 sequence, u32 streams
//   for each stream, u32 cells; and for the one stream that has any:
//     for each cell, in no fixed order: i32 position, u32 1, i32 sequence
//     u32 whether V is transposed, u32 layers
//     for each layer's K: i32 type, u64 bytes in a row, and a row of all heads for each cell
//     for each layer's V: the same; or if transposed, i32 type, u32 bytes in a value, u32 values in
//       a row, and a column of all cells for each of those
//
// A part has u32 head and u32 whether V is transposed, and then the head's values from those
// matrices, in the same order, with the cells sorted by position.
namespace tandem::worker::split {

struct KvFormat {
  uint32_t magic = 0;
  // One that all slots share, or one for each slot.
  uint32_t streams = 1;
  bool v_transposed = false;
  uint32_t layers = 0;
  uint32_t head_size = 0;
  Range heads;
};

uint64_t KvPartBytes(const KvFormat& format, uint32_t tokens);

// Fails unless `state` has the format, and covers each position from 0 up once.
Result<std::string> StateToParts(const KvFormat& format, uint32_t slot, std::string_view state);

// Fails unless `parts` are those of the format's heads, for exactly `tokens` tokens. It overwrites
// `state`, whose memory can thus be used again.
Status PartsToState(const KvFormat& format, uint32_t slot, std::string_view parts, uint32_t tokens,
                    std::string& state);

// Parts for trying a format out: the values are finite, and neighbours differ.
std::string SampleParts(const KvFormat& format, uint32_t tokens);

}  // namespace tandem::worker::split
