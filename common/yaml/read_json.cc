#include "common/yaml/read_json.h"

#include <sstream>
#include <utility>

#include "common/json_mistake.h"
#include "common/text.h"
#include "common/yaml/builder.h"
#include "common/yaml/scalar.h"

namespace tandem::yaml {
namespace {

using nlohmann::json;

constexpr std::size_t kMaxMessageBytes = 300;

class JsonEvents final : public json::json_sax_t {
 public:
  explicit JsonEvents(Builder& builder) : builder_(builder) {}

  // After a syntax error.
  [[nodiscard]] std::size_t bytes_read() const { return bytes_read_; }
  [[nodiscard]] const std::string& complaint() const { return complaint_; }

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
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const json::exception& error) override {
    bytes_read_ = position;
    complaint_ = error.what();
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
  std::size_t bytes_read_ = 0;
  std::string complaint_;
};

// Unlike tellg, this also works once the end has been met.
std::size_t BytesTaken(const std::istringstream& input) {
  return input.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in);
}

Error Mistake(const std::string& message) {
  return {Code::kInvalidArgument, Abbreviate(message, kMaxMessageBytes)};
}

}  // namespace

Result<std::vector<json>> ReadJsonValues(const std::string& text) {
  Builder builder;
  JsonEvents events(builder);
  std::istringstream input(text);
  try {
    while (!(input >> std::ws).eof()) {
      const std::size_t start = BytesTaken(input);
      if (!json::sax_parse(input, &events, json::input_format_t::json, /*strict=*/false)) {
        return Mistake("not valid JSON: " +
                       DescribeJsonMistake(text, start + events.bytes_read(), events.complaint()));
      }
    }
  } catch (const Refusal& refusal) {
    return Mistake(PlaceIn(text, BytesTaken(input) - 1) + ": " + refusal.what());
  }
  return builder.TakeDocuments();
}

}  // namespace tandem::yaml
