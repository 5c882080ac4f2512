#include "agent/worker/split/kv_parts.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace tandem::worker::split {
namespace {

// GGML_TYPE_F16, and its size.
constexpr uint32_t kValueType = 1;
constexpr uint32_t kValueBytes = 2;
constexpr size_t kCellBytes = 12;
constexpr size_t kMatrixHeaderBytes = 12;
constexpr size_t kPartHeaderBytes = 8;

// Cells that follow each other both in the state and by position.
struct Run {
  size_t cell = 0;
  size_t position = 0;
  size_t length = 0;
};

template <typename... Numbers>
std::string Pack(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  return bytes;
}

uint32_t NumberAt(std::string_view bytes, size_t offset) {
  uint32_t number = 0;
  std::memcpy(&number, bytes.data() + offset, sizeof(number));
  return number;
}

std::string PartHeader(const KvFormat& format, uint64_t head) {
  return Pack(static_cast<uint32_t>(head), uint32_t{format.v_transposed});
}

// Where everything lies, in the state and in the parts, for one number of tokens. The matrices are
// every layer's K and then every layer's V.
class Geometry {
 public:
  Geometry(const KvFormat& format, uint32_t slot, uint32_t tokens)
      : format_(format),
        slot_(slot),
        stream_(format.streams > 1 ? slot : 0),
        tokens_(tokens),
        head_bytes_(size_t{format.head_size} * kValueBytes),
        row_bytes_(head_bytes_ * format.heads.count) {}

  // Magic, sequence, streams, and the counts of the streams up to ours.
  [[nodiscard]] size_t cells_offset() const { return (4 + size_t{stream_}) * sizeof(uint32_t); }
  [[nodiscard]] size_t state_bytes() const {
    return MatrixOffset(matrices()) + (format_.streams - stream_ - 1) * sizeof(uint32_t);
  }
  [[nodiscard]] size_t part_bytes() const {
    return kPartHeaderBytes + matrices() * tokens_ * head_bytes_;
  }

  // Calls visit(offset, bytes) for all that the state has besides cells and values.
  template <typename Visit>
  void ForEachFixedField(Visit visit) const {
    const auto empty_streams = [](size_t count) {
      return std::string(count * sizeof(uint32_t), '\0');
    };
    visit(0, Pack(format_.magic, slot_, format_.streams) + empty_streams(stream_) + Pack(tokens_));
    visit(cells_offset() + tokens_ * kCellBytes,
          Pack(uint32_t{format_.v_transposed}, format_.layers));
    const std::string rows = Pack(kValueType, uint64_t{row_bytes_});
    const std::string columns =
        Pack(kValueType, kValueBytes, static_cast<uint32_t>(row_bytes_ / kValueBytes));
    for (size_t matrix = 0; matrix < matrices(); ++matrix) {
      visit(MatrixOffset(matrix), IsTransposed(matrix) ? columns : rows);
    }
    visit(MatrixOffset(matrices()), empty_streams(format_.streams - stream_ - 1));
  }

  // Calls copy(offset in the state, offset in the parts, bytes) for all of the run's values.
  template <typename Copy>
  void ForEachSpan(const Run& run, Copy copy) const {
    for (size_t matrix = 0; matrix < matrices(); ++matrix) {
      for (size_t head = 0; head < format_.heads.count; ++head) {
        const size_t in_state = MatrixOffset(matrix) + kMatrixHeaderBytes;
        const size_t in_parts =
            head * part_bytes() + kPartHeaderBytes + matrix * tokens_ * head_bytes_;
        if (IsTransposed(matrix)) {
          CopyColumns(run, in_state + head * tokens_ * head_bytes_, in_parts, copy);
        } else {
          CopyRows(run, in_state + head * head_bytes_, in_parts, copy);
        }
      }
    }
  }

 private:
  [[nodiscard]] size_t matrices() const { return size_t{2} * format_.layers; }
  [[nodiscard]] bool IsTransposed(size_t matrix) const {
    return format_.v_transposed && matrix >= format_.layers;
  }
  [[nodiscard]] size_t MatrixOffset(size_t matrix) const {
    const size_t first = cells_offset() + tokens_ * kCellBytes + 2 * sizeof(uint32_t);
    return first + matrix * (kMatrixHeaderBytes + tokens_ * row_bytes_);
  }

  template <typename Copy>
  void CopyRows(const Run& run, size_t in_state, size_t in_parts, Copy copy) const {
    for (size_t index = 0; index < run.length; ++index) {
      copy(in_state + (run.cell + index) * row_bytes_,
           in_parts + (run.position + index) * head_bytes_, head_bytes_);
    }
  }

  template <typename Copy>
  void CopyColumns(const Run& run, size_t in_state, size_t in_parts, Copy copy) const {
    for (size_t column = 0; column < format_.head_size; ++column) {
      copy(in_state + (column * tokens_ + run.cell) * kValueBytes,
           in_parts + (column * tokens_ + run.position) * kValueBytes, run.length * kValueBytes);
    }
  }

  const KvFormat& format_;
  uint32_t slot_;
  uint32_t stream_;
  uint32_t tokens_;
  size_t head_bytes_;
  size_t row_bytes_;
};

Error UnknownState(std::string_view detail) {
  return {Code::kInternal, fmt::format("llama.cpp's KV is not in the known layout: {}", detail)};
}

Result<std::vector<Run>> ReadRuns(std::string_view cells) {
  std::vector<bool> seen(cells.size() / kCellBytes);
  std::vector<Run> runs;
  for (size_t cell = 0; cell < seen.size(); ++cell) {
    const size_t position = NumberAt(cells, cell * kCellBytes);
    if (position >= seen.size() || seen[position]) {
      return UnknownState(
          fmt::format("cell {} of {} has position {}", cell, seen.size(), position));
    }
    seen[position] = true;
    if (runs.empty() || runs.back().position + runs.back().length != position) {
      runs.push_back({.cell = cell, .position = position});
    }
    ++runs.back().length;
  }
  return runs;
}

// Parts with their headers, and zeros for values.
std::string BlankParts(const KvFormat& format, uint32_t tokens) {
  const size_t part_bytes = KvPartBytes(format, tokens);
  std::string parts(part_bytes * format.heads.count, '\0');
  for (size_t index = 0; index < format.heads.count; ++index) {
    PartHeader(format, format.heads.first + index)
        .copy(&parts[index * part_bytes], kPartHeaderBytes);
  }
  return parts;
}

Status CheckParts(const KvFormat& format, std::string_view parts, uint32_t tokens) {
  const size_t part_bytes = KvPartBytes(format, tokens);
  if (tokens == 0 || parts.size() != part_bytes * format.heads.count) {
    return Error{Code::kDataLoss,
                 fmt::format("the KV has {} bytes, but {} tokens take {} for each of {} heads",
                             parts.size(), tokens, part_bytes, format.heads.count)};
  }
  for (size_t index = 0; index < format.heads.count; ++index) {
    const std::string_view header = parts.substr(index * part_bytes, kPartHeaderBytes);
    const uint64_t head = format.heads.first + index;
    if (NumberAt(header, 0) != head) {
      return Error{Code::kDataLoss, fmt::format("the KV has head {} in the place of head {}",
                                                NumberAt(header, 0), head)};
    }
    if (header != PartHeader(format, head)) {
      return Error{Code::kDataLoss, "the KV was made with another setting of `deterministic`"};
    }
  }
  return {};
}

}  // namespace

uint64_t KvPartBytes(const KvFormat& format, uint32_t tokens) {
  return Geometry(format, 0, tokens).part_bytes();
}

Result<std::string> StateToParts(const KvFormat& format, uint32_t slot, std::string_view state) {
  const size_t cells_offset = Geometry(format, slot, 0).cells_offset();
  const uint32_t tokens =
      state.size() < cells_offset ? 0 : NumberAt(state, cells_offset - sizeof(uint32_t));
  const Geometry geometry(format, slot, tokens);
  if (state.size() != geometry.state_bytes()) {
    return UnknownState(fmt::format("{} tokens take {} bytes instead of {}", tokens, state.size(),
                                    geometry.state_bytes()));
  }
  bool fields_match = true;
  geometry.ForEachFixedField([&](size_t offset, std::string_view field) {
    fields_match = fields_match && state.substr(offset, field.size()) == field;
  });
  if (!fields_match) {
    return UnknownState("its headers differ");
  }
  TANDEM_ASSIGN_OR_RETURN(const std::vector<Run> runs,
                          ReadRuns(state.substr(cells_offset, tokens * kCellBytes)));
  std::string parts = BlankParts(format, tokens);
  for (const Run& run : runs) {
    geometry.ForEachSpan(run, [&](size_t in_state, size_t in_parts, size_t bytes) {
      std::memcpy(&parts[in_parts], &state[in_state], bytes);
    });
  }
  return parts;
}

Status PartsToState(const KvFormat& format, uint32_t slot, std::string_view parts, uint32_t tokens,
                    std::string& state) {
  TANDEM_RETURN_IF_ERROR(CheckParts(format, parts, tokens));
  const Geometry geometry(format, slot, tokens);
  state.resize(geometry.state_bytes());
  const auto write = [&](size_t offset, std::string_view field) {
    field.copy(&state[offset], field.size());
  };
  geometry.ForEachFixedField(write);
  for (uint32_t position = 0; position < tokens; ++position) {
    write(geometry.cells_offset() + position * kCellBytes, Pack(position, uint32_t{1}, slot));
  }
  geometry.ForEachSpan({.length = tokens}, [&](size_t in_state, size_t in_parts, size_t bytes) {
    std::memcpy(&state[in_state], &parts[in_parts], bytes);
  });
  return {};
}

std::string SampleParts(const KvFormat& format, uint32_t tokens) {
  // A prime, so that the pattern does not repeat with the rows. No F16 made of such bytes is
  // infinite or NaN.
  constexpr size_t kPeriod = 61;
  const size_t part_bytes = KvPartBytes(format, tokens);
  std::string parts = BlankParts(format, tokens);
  for (size_t offset = 0; offset < parts.size(); ++offset) {
    if (offset % part_bytes >= kPartHeaderBytes) {
      parts[offset] = static_cast<char>(offset % kPeriod);
    }
  }
  return parts;
}

}  // namespace tandem::worker::split
