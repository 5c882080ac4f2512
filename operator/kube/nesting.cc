#include "operator/kube/nesting.h"

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace tandem::kube {
namespace {

using nlohmann::json;

bool CutBelow(int levels, json& value) {
  if (!value.is_structured()) {
    return false;
  }
  if (levels == 0) {
    value = nullptr;
    return true;
  }
  bool cut = false;
  for (json& item : value) {
    cut = CutBelow(levels - 1, item) || cut;
  }
  return cut;
}

// Builds a document as the parser reads it, with null for what ParseAnswer leaves out. The
// library's own filter takes quadratic time over a list of objects.
class AnswerBuilder final : public json::json_sax_t {
 public:
  explicit AnswerBuilder(json& root) : root_(root) {}

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(number_integer_t value) override { return Add(value); }
  bool number_unsigned(number_unsigned_t value) override { return Add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return Add(value); }
  bool string(string_t& value) override { return Add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return Open(json::value_t::object); }
  bool start_array(size_t /*size*/) override { return Open(json::value_t::array); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }

  bool key(string_t& name) override {
    key_ = name;
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    return false;
  }

 private:
  struct Level {
    json* value = nullptr;
    bool is_metadata = false;
  };

  json& NextPlace() {
    if (open_.empty()) {
      return root_;
    }
    json& parent = *open_.back().value;
    return parent.is_array() ? parent.emplace_back() : parent[key_];
  }

  template <typename Value>
  bool Add(const Value& value) {
    if (skipped_levels_ == 0) {
      NextPlace() = value;
    }
    return true;
  }

  [[nodiscard]] bool IsAtField(std::string_view name) const {
    return !open_.empty() && open_.back().value->is_object() && key_ == name;
  }

  bool Open(json::value_t type) {
    const bool is_left_out = std::ssize(open_) == kMaxJsonDepth ||
                             (IsAtField("managedFields") && open_.back().is_metadata);
    if (skipped_levels_ > 0 || is_left_out) {
      Add(nullptr);
      ++skipped_levels_;
      return true;
    }
    const Level level = {.value = &NextPlace(), .is_metadata = IsAtField("metadata")};
    *level.value = json(type);
    open_.push_back(level);
    return true;
  }

  bool Close() {
    if (skipped_levels_ > 0) {
      --skipped_levels_;
    } else {
      open_.pop_back();
    }
    return true;
  }

  json& root_;
  std::vector<Level> open_;
  std::string key_;
  size_t skipped_levels_ = 0;
};

}  // namespace

bool CutDeepValues(json& value) {
  return CutBelow(kMaxJsonDepth, value);
}

Result<json> ParseAnswer(std::string_view text) {
  json object;
  AnswerBuilder builder(object);
  if (!json::sax_parse(text, &builder) || !object.is_object()) {
    return Error{Code::kDataLoss, "the answer is not a JSON object"};
  }
  return object;
}

}  // namespace tandem::kube
