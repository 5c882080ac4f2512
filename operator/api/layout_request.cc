#include "operator/api/layout_request.h"

#include <nlohmann/json.hpp>

namespace tandem::api {
namespace {

std::optional<int> ReadDegree(Fields& fields, std::string_view key, Author author,
                              std::optional<int> fallback) {
  if (author == Author::kScene && fields.Has(key) && fields.Json().at(key) == "auto") {
    fields.Ignore(key);
    return std::nullopt;
  }
  const auto degree = fields.Integer(key, kDegreeRange);
  return degree ? degree : fallback;
}

}  // namespace

LayoutRequest ReadLayoutRequest(Fields& role, Author author) {
  LayoutRequest request = {role.Integer("podsPerReplica", kPodsPerReplicaRange),
                           role.Integer("ranksPerPod", kRanksPerPodRange)};
  Fields fields = role.Object("parallelism");
  const Degrees degrees = {
      .dp = ReadDegree(fields, "dp", author, 1),
      .tp = fields.Integer("tp", kDegreeRange).value_or(1),
      .cp = fields.Integer("cp", kDegreeRange).value_or(1),
      .sp = fields.Integer("sp", kDegreeRange).value_or(1),
      .pp = fields.Integer("pp", kDegreeRange).value_or(1),
      .ep = ReadDegree(fields, "ep", author, std::nullopt),
      .moe_tp = fields.Integer("moeTp", kDegreeRange),
      .spreads_experts = fields.Has("ep"),
  };
  fields.RefuseUnknown();
  for (const auto& degree : fields.Json()) {
    if (!degree.is_null()) {
      request.degrees = degrees;
    }
  }
  return request;
}

}  // namespace tandem::api
