#include "operator/reconcile/status_fitter.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

#include "operator/kube/fields.h"
#include "operator/plan/conditions.h"

namespace tandem::reconcile {
namespace {

using nlohmann::json;

constexpr std::string_view kOutdated = "CRDOutdated";

// "failures[0].rank" as "failures.rank".
std::string WithoutSubscripts(std::string_view path) {
  std::string plain;
  bool inside = false;
  for (const char letter : path) {
    if (letter == '[' || letter == ']') {
      inside = letter == '[';
    } else if (!inside) {
      plain += letter;
    }
  }
  return plain;
}

// The server names the fields only in its message, whatever fieldValidation says.
std::vector<std::string> UndeclaredFields(std::string_view message) {
  constexpr std::string_view kBefore = " .status.";
  constexpr std::string_view kAfter = ": field not declared in schema";
  std::vector<std::string> paths;
  for (size_t end = message.find(kAfter); end != std::string_view::npos;
       end = message.find(kAfter)) {
    const std::string_view line = message.substr(0, end);
    if (const size_t start = line.rfind(kBefore); start != std::string_view::npos) {
      paths.push_back(WithoutSubscripts(line.substr(start + kBefore.size())));
    }
    message.remove_prefix(end + kAfter.size());
  }
  return paths;
}

// Returns whether the field was there.
bool Erase(json& value, std::string_view path) {
  if (value.is_array()) {
    bool erased = false;
    for (json& item : value) {
      erased = Erase(item, path) || erased;
    }
    return erased;
  }
  const size_t dot = path.find('.');
  const auto field = value.find(std::string(path.substr(0, dot)));
  if (field == value.end()) {
    return false;
  }
  if (dot != std::string_view::npos) {
    return Erase(*field, path.substr(dot + 1));
  }
  value.erase(field);
  return true;
}

// Others may add conditions of their own.
bool IsStored(json status, const json& stored) {
  const auto is_stored = [&](const json& condition) {
    return condition == plan::FindCondition(stored, kube::TextAt(condition, {"type"}));
  };
  const bool has_conditions = std::ranges::all_of(status["conditions"], is_stored);
  status["conditions"] = kube::At(stored, {"conditions"});
  return has_conditions && status == stored;
}

}  // namespace

bool StatusFitter::Fit(const json& deployment, plan::StatusPlan& plan) {
  const json& stored = kube::At(deployment, {"status"});
  std::string left_out;
  for (const std::string& path : Unknown()) {
    if (Erase(plan.status, path)) {
      left_out += (left_out.empty() ? "status." : ", status.") + path;
    }
  }
  if (left_out.empty()) {
    plan.changed = plan.changed || !plan::FindCondition(stored, kOutdated).is_null();
    return false;
  }
  const std::string message = fmt::format(
      "the PDDeployment CRD is older than the operator, and lacks {}; upgrade it with \"kubectl "
      "apply --server-side --force-conflicts -f crds/\"",
      left_out);
  plan.status["conditions"].push_back(
      plan::ConditionEntry(kOutdated, {true, "StatusFieldsMissing", message},
                           kube::NumberAt(deployment, {"metadata", "generation"}), stored,
                           std::chrono::system_clock::now()));
  plan.changed = !IsStored(plan.status, stored);
  return true;
}

bool StatusFitter::Learn(const Error& error) {
  const std::vector<std::string> paths = UndeclaredFields(error.message);
  const std::lock_guard lock(mutex_);
  const size_t known = unknown_.size();
  unknown_.insert(paths.begin(), paths.end());
  if (unknown_.size() == known) {
    return false;
  }
  forget_at_ = now_() + kMemory;
  return true;
}

std::set<std::string> StatusFitter::Unknown() {
  const std::lock_guard lock(mutex_);
  if (now_() >= forget_at_) {
    unknown_.clear();
  }
  return unknown_;
}

}  // namespace tandem::reconcile
