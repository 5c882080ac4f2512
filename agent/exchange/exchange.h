#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "common/result.h"

namespace tandem::exchange {

// One participant's term of a sum.
struct Tensor {
  // Every participant gives the same name and shape.
  std::string_view name;
  uint32_t width = 1;
  // Whole rows of `width` values, in host memory.
  std::span<float> values;
  // If present, only these rows are sent, in ascending order, and the others count as zeros.
  std::optional<std::span<const uint32_t>> rows;
};

// Adds up tensors over the ranks of one tensor-parallel group. In each step every rank makes the
// same calls to Sum, in the same order, from one thread.
class Exchange {
 public:
  virtual ~Exchange() = default;

  // This rank's place in the group. Place 0 is the root, which samples.
  [[nodiscard]] virtual uint32_t index() const = 0;
  [[nodiscard]] virtual uint32_t size() const = 0;

  // The numbers rise. What is still on its way from an earlier step is dropped.
  virtual void BeginStep(uint64_t step) = 0;

  // Replaces the values with the sum, which has the same bits on every rank. After an error every
  // further Sum of the step fails at once.
  virtual Status Sum(const Tensor& tensor) = 0;

  // For a rank that cannot go on with the step: the others' next Sum fails with `reason`.
  virtual void FailStep(const Error& reason) = 0;
};

}  // namespace tandem::exchange
