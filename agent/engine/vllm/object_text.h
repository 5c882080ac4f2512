#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"

namespace tandem::agent::vllm {

// The items of a valid JSON object or list that starts and ends with its brackets.
std::vector<std::string_view> SplitAtCommas(std::string_view container);

// Edits the fields of a JSON object without parsing their values. A parser would reorder the keys
// of a tool's schema, which changes the prompt. All the texts must outlive this.
class ObjectText {
 public:
  static Result<ObjectText> Read(std::string_view text);

  // "null" if it is absent. Of two with one name the last counts, as for vLLM.
  [[nodiscard]] std::string_view Get(std::string_view name) const;
  // `name` needs no escapes.
  void Set(std::string_view name, std::string_view value);
  void Remove(std::string_view name);

  [[nodiscard]] std::string ToString() const;

 private:
  struct Field {
    [[nodiscard]] bool IsNamed(std::string_view name) const;

    // As it was written, without its quotes.
    std::string_view key;
    std::string_view value;
  };

  std::vector<Field> fields_;
};

}  // namespace tandem::agent::vllm
