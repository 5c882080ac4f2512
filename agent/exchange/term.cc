#include "agent/exchange/term.h"

#include <fmt/core.h>

#include <algorithm>

#include "agent/shm/ring.h"

namespace tandem::exchange {
namespace {

uint32_t Height(const Tensor& tensor) {
  return tensor.values.size() / tensor.width;
}

std::span<float> Row(const Tensor& tensor, size_t row) {
  return tensor.values.subspan(row * tensor.width, tensor.width);
}

Status CheckRows(std::string_view numbers, const Tensor& tensor) {
  uint64_t lowest = 0;
  for (size_t index = 0; index < numbers.size() / sizeof(uint32_t); ++index) {
    const auto row = ItemAt<uint32_t>(numbers, index);
    if (row < lowest || row >= Height(tensor)) {
      return Error{Code::kDataLoss,
                   fmt::format("row {} of \"{}\", whose rows must ascend and stay below {}", row,
                               tensor.name, Height(tensor))};
    }
    lowest = uint64_t{row} + 1;
  }
  return {};
}

Status CheckFits(const Message& message, bool has_right_kind, const Tensor& tensor) {
  const Header& header = message.header;
  if (!message.defect.empty()) {
    return Error{Code::kDataLoss, std::string(message.defect)};
  }
  if (!has_right_kind) {
    return Error{Code::kDataLoss, fmt::format("a message of kind {} where \"{}\" was due",
                                              static_cast<uint32_t>(header.kind), tensor.name)};
  }
  if (message.text != tensor.name || header.width != tensor.width ||
      header.height != Height(tensor)) {
    return Error{Code::kDataLoss, fmt::format("\"{}\" of {} x {} where \"{}\" of {} x {} was due",
                                              message.text, header.height, header.width,
                                              tensor.name, Height(tensor), tensor.width)};
  }
  return {};
}

void Add(std::string_view values, std::span<float> sums) {
  for (size_t index = 0; index < sums.size(); ++index) {
    sums[index] += ItemAt<float>(values, index);
  }
}

}  // namespace

Status CheckTensor(const Tensor& tensor) {
  if (tensor.name.size() > kMaxTextBytes) {
    return Error{Code::kInvalidArgument,
                 fmt::format("a tensor's name of {} bytes is over the limit of {}",
                             tensor.name.size(), kMaxTextBytes)};
  }
  if (tensor.width == 0 || tensor.values.size() % tensor.width != 0) {
    return Error{Code::kInvalidArgument,
                 fmt::format("the {} values of \"{}\" are not whole rows of {}",
                             tensor.values.size(), tensor.name, tensor.width)};
  }
  if (tensor.rows) {
    if (const Status status = CheckRows(AsBytes(*tensor.rows), tensor); !status.ok()) {
      return Error{Code::kInvalidArgument, "cannot send " + status.error().message};
    }
  }
  return {};
}

Status CheckSize(const Tensor& tensor) {
  // As if every row were listed, so that all ranks come to the same answer.
  const size_t bytes = sizeof(Header) + tensor.values.size_bytes() +
                       Height(tensor) * sizeof(uint32_t) + tensor.name.size();
  if (bytes > shm::Ring::kMaxMessageBytes) {
    return Error{Code::kOutOfRange,
                 fmt::format("\"{}\" takes {} bytes, over the limit of {} for one sum", tensor.name,
                             bytes, shm::Ring::kMaxMessageBytes)};
  }
  return {};
}

Message WholeMessage(Kind kind, const Tensor& tensor) {
  return {.header = {.kind = kind, .width = tensor.width, .height = Height(tensor)},
          .values = AsBytes(tensor.values),
          .text = tensor.name};
}

Message TermMessage(const Tensor& tensor, std::vector<float>& scratch) {
  if (!tensor.rows) {
    return WholeMessage(Kind::kDense, tensor);
  }
  scratch.clear();
  for (const uint32_t row : *tensor.rows) {
    const std::span<float> values = Row(tensor, row);
    scratch.insert(scratch.end(), values.begin(), values.end());
  }
  Message message = WholeMessage(Kind::kRows, tensor);
  message.numbers = AsBytes(*tensor.rows);
  message.values = AsBytes(std::span(scratch));
  return message;
}

Status CheckSum(const Message& sum, const Tensor& tensor) {
  return CheckFits(sum, sum.Is(Kind::kSum), tensor);
}

Status CheckTerm(const Message& term, const Tensor& tensor) {
  TANDEM_RETURN_IF_ERROR(CheckFits(term, term.Is(Kind::kDense) || term.Is(Kind::kRows), tensor));
  return CheckRows(term.numbers, tensor);
}

void ZeroUnselectedRows(const Tensor& tensor) {
  if (!tensor.rows) {
    return;
  }
  auto gap = tensor.values.begin();
  for (const uint32_t row : *tensor.rows) {
    const auto start = tensor.values.begin() + size_t{row} * tensor.width;
    std::fill(gap, start, 0.0F);
    gap = start + tensor.width;
  }
  std::fill(gap, tensor.values.end(), 0.0F);
}

void AddTerm(const Message& term, const Tensor& tensor) {
  if (term.Is(Kind::kDense)) {
    Add(term.values, tensor.values);
    return;
  }
  const size_t row_bytes = tensor.width * sizeof(float);
  for (size_t index = 0; index < term.header.number_count; ++index) {
    Add(term.values.substr(index * row_bytes), Row(tensor, ItemAt<uint32_t>(term.numbers, index)));
  }
}

}  // namespace tandem::exchange
