// Catches drift between crds/pddeployments.yaml and the parser.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <set>
#include <sstream>

#include "common/files.h"
#include "common/yaml/yaml.h"
#include "operator/api/parse.h"

namespace tandem::api {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

struct Field {
  json::json_pointer pointer;
  // As errors name it.
  std::string path;
  json schema;
};

json Crd() {
  return yaml::ParseYamlDocuments(*ReadFile(TANDEM_CRD_FILE, yaml::kMaxInputBytes))->front();
}

void Collect(const Field& field, std::vector<Field>& fields) {
  fields.push_back(field);
  const json properties = field.schema.value("properties", json::object());
  for (const auto& child : properties.items()) {
    Collect({field.pointer / child.key(), field.path + "." + child.key(), child.value()}, fields);
  }
  if (field.schema.contains("items")) {
    Collect({field.pointer / 0, field.path + "[0]", field.schema.at("items")}, fields);
  }
}

std::vector<Field> FieldsUnder(const std::string& top) {
  const json root = Crd().at("/spec/versions/0/schema/openAPIV3Schema"_json_pointer);
  std::vector<Field> fields;
  Collect({json::json_pointer("/" + top), top, root.at("properties").at(top)}, fields);
  return fields;
}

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

std::string Complaint(const Field& field, const json& value) {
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
  const json spec = Crd().at("spec");
  EXPECT_EQ(spec.at("group"), kGroup);
  EXPECT_EQ(spec.at("names").at("kind"), kKind);
  EXPECT_EQ(spec.at("names").at("plural"), kPlural);
  EXPECT_EQ(spec.at("versions").at(0).at("name"), kVersion);
}

TEST(Crd, HasExactlyTheParsersFields) {
  for (const Field& field : FieldsUnder("spec")) {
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
  for (const Field& field : FieldsUnder("spec")) {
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
    for (const Field& field : FieldsUnder(top)) {
      EXPECT_TRUE(field.schema.contains("description")) << field.path;
      EXPECT_FALSE(field.schema.contains("default")) << field.path;
    }
  }
}

}  // namespace
}  // namespace tandem::api
