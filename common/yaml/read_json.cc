#include "common/yaml/read_json.h"

#include <sstream>
#include <utility>

#include "common/yaml/builder.h"
#include "common/yaml/scalar.h"

namespace tandem::yaml {
namespace {

using nlohmann::json;

class JsonEvents final : public json::json_sax_t {
 public:
  explicit JsonEvents(Builder& builder) : builder_(builder) {}

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(number_integer_t value) override { return Add(value); }
  bool number_unsigned(number_unsigned_t value) override { return Add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override {
    return Add(WholeAsInteger(value));
  }
  bool string(string_t& value) override { return Add(value); }
  bool key(string_t& value) override { return Add(value); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(std::size_t /*size*/) override { return Open(json::object()); }
  bool start_array(std::size_t /*size*/) override { return Open(json::array()); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    return false;
  }

 private:
  bool Add(json value) {
    builder_.AddScalar(std::move(value));
    return true;
  }
  bool Open(json container) {
    builder_.Open(std::move(container));
    return true;
  }
  bool Close() {
    builder_.Close();
    return true;
  }

  Builder& builder_;
};

}  // namespace

std::optional<std::vector<json>> ReadJsonObjects(const std::string& text) {
  Builder builder;
  JsonEvents events(builder);
  std::istringstream input(text);
  try {
    while (!(input >> std::ws).eof()) {
      if (input.peek() != '{' ||
          !json::sax_parse(input, &events, json::input_format_t::json, /*strict=*/false)) {
        return std::nullopt;
      }
    }
  } catch (const Refusal&) {
    // The YAML parser meets the same fault, and can name its line.
    return std::nullopt;
  }
  return builder.TakeDocuments();
}

}  // namespace tandem::yaml
