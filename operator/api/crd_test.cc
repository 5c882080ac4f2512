// Catches drift between crds/pddeployments.yaml and the parser.
#include "operator/api/testing/crd.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>
#include <sstream>

#include "operator/api/parse.h"

namespace tandem::api {
namespace {

using nlohmann::json;
using testing::CrdField;
using testing::CrdFields;
using ::testing::HasSubstr;
using ::testing::Not;

// What the parser says about `path` when the object holds only `value`, at `pointer`.
std::string Complaint(const json::json_pointer& pointer, const json& value,
                      const std::string& path) {
  json object;
  object[pointer] = value;
  std::string messages;
  for (const FieldError& error : ParsePDDeployment(object).errors) {
    messages += error.field == path ? error.message : "";
  }
  return messages;
}

std::string Complaint(const CrdField& field, const json& value) {
  return Complaint(field.pointer, value, field.path);
}

// The names in "...; use one of: a, b".
std::set<std::string> Offered(const std::string& message) {
  std::set<std::string> names;
  std::istringstream words(message.substr(message.rfind(':') + 1));
  for (std::string word; std::getline(words >> std::ws, word, ',');) {
    names.insert(word);
  }
  return names;
}

TEST(Crd, HasTheParsersNames) {
  for (const auto& [kind, plural] : {std::pair(kKind, kPlural), {kScalerKind, kScalerPlural}}) {
    const json spec = testing::Crd(plural).at("spec");
    const std::string version = spec.at("versions").at(0).at("name");
    EXPECT_EQ(spec.at("group"), kGroup);
    EXPECT_EQ(spec.at("names").at("kind"), kind);
    EXPECT_EQ(spec.at("names").at("plural"), plural);
    EXPECT_EQ(fmt::format("{}/{}", kGroup, version), kApiVersion);
  }
}

TEST(Crd, RequiresWhatTheParserDoes) {
  for (const CrdField& field : CrdFields(kPlural, "spec")) {
    const json properties = field.schema.value("properties", json::object());
    const auto required = field.schema.value("required", std::set<std::string>());
    for (const auto& child : properties.items()) {
      // Of a mapping that is absent, the parser asks for the fields.
      std::string path = field.path + "." + child.key();
      if (required.contains(child.key()) && child.value().contains("required")) {
        path += "." + child.value().at("required").at(0).get<std::string>();
      }
      EXPECT_EQ(Complaint(field.pointer, json::object(), path).starts_with("is required"),
                required.contains(child.key()))
          << path;
    }
  }
}

TEST(Crd, HasExactlyTheParsersFields) {
  for (const CrdField& field : CrdFields(kPlural, "spec")) {
    if (!field.schema.contains("properties")) {
      continue;
    }
    std::set<std::string> declared;
    for (const auto& child : field.schema.at("properties").items()) {
      declared.insert(child.key());
    }
    // In capitals, or it could be a flag of vLLM.
    const std::string complaint = Complaint(field.pointer / "ZZZZZZ", 1, field.path + ".ZZZZZZ");
    EXPECT_EQ(Offered(complaint), declared) << field.path;
  }
}

TEST(Crd, HasTheParsersTypesAndBounds) {
  for (const CrdField& field : CrdFields(kPlural, "spec")) {
    SCOPED_TRACE(field.path);
    const json& schema = field.schema;
    const std::string type = schema.value("type", "");
    if (schema.contains("x-kubernetes-int-or-string")) {
      for (const json& good : {json(1), json(1000), json("1%"), json("100%")}) {
        EXPECT_EQ(Complaint(field, good), "");
      }
      for (const json& bad : {json(-1), json(1001), json("101%"), json("01%"), json("5")}) {
        EXPECT_NE(Complaint(field, bad), "");
      }
    } else if (schema.contains("enum")) {
      EXPECT_EQ(Offered(Complaint(field, "zzzzzz")),
                schema.at("enum").get<std::set<std::string>>());
    } else if (type == "integer" || type == "number") {
      EXPECT_THAT(Complaint(field, "x"),
                  HasSubstr(fmt::format("from {} to {},", schema.at("minimum").dump(),
                                        schema.at("maximum").dump())));
    } else if (type == "string") {
      const std::size_t limit = schema.at("maxLength");
      EXPECT_THAT(Complaint(field, std::string(limit, 'a')), Not(HasSubstr("shorten")));
      EXPECT_THAT(Complaint(field, std::string(limit + 1, 'a')), HasSubstr("shorten"));
    } else if (type == "array") {
      const std::size_t limit = schema.at("maxItems");
      EXPECT_EQ(Complaint(field, json(limit, json::object())), "");
      EXPECT_THAT(Complaint(field, json(limit + 1, json::object())), HasSubstr("entries"));
    } else {
      EXPECT_THAT(Complaint(field, 1), HasSubstr(type == "boolean" ? "true or false" : "mapping"));
    }
  }
}

TEST(Crd, DescribesEveryFieldAndDefaultsNone) {
  for (const std::string top : {"spec", "status"}) {
    for (const CrdField& field : CrdFields(kPlural, top)) {
      EXPECT_TRUE(field.schema.contains("description")) << field.path;
      EXPECT_FALSE(field.schema.contains("default")) << field.path;
    }
  }
}

}  // namespace
}  // namespace tandem::api
