#include "operator/render/placement_resources.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <string>
#include <string_view>

#include "operator/api/overlay.h"

namespace tandem::render {
namespace {

using nlohmann::json;

// In thousandths, the finest that Kubernetes keeps.
using Amounts = std::map<std::string, double>;

constexpr double kMilli = 1000;
// Kubernetes caps a quantity here.
constexpr double kLargestQuantity = 0x1p63;

struct Unit {
  std::string_view suffix;
  double size;
};

// The first that divides an amount is the one to write it in.
constexpr std::array kWrittenUnits = {Unit{"Gi", 0x1p30}, Unit{"Mi", 0x1p20}, Unit{"", 1}};

constexpr std::array kUnits = {
    Unit{"n", 1e-9},    Unit{"u", 1e-6},    Unit{"m", 1e-3},    Unit{"", 1},
    Unit{"k", 1e3},     Unit{"M", 1e6},     Unit{"G", 1e9},     Unit{"T", 1e12},
    Unit{"P", 1e15},    Unit{"E", 1e18},    Unit{"Ki", 0x1p10}, Unit{"Mi", 0x1p20},
    Unit{"Gi", 0x1p30}, Unit{"Ti", 0x1p40}, Unit{"Pi", 0x1p50}, Unit{"Ei", 0x1p60},
};

double ReadQuantity(const json& quantity) {
  const std::string whole = quantity.is_string() ? quantity.get<std::string>() : quantity.dump();
  std::string_view text = whole;
  text.remove_prefix(text.starts_with('+') ? 1 : 0);
  double number = 0;
  text.remove_prefix(std::from_chars(text.begin(), text.end(), number).ptr - text.begin());
  const auto* unit = std::ranges::find(kUnits, text, &Unit::suffix);
  const double amount = unit == kUnits.end() ? 0 : number * unit->size;
  return amount > 0 && amount <= kLargestQuantity ? std::round(amount * kMilli) : 0;
}

std::string WriteQuantity(double thousandths) {
  for (const Unit& unit : kWrittenUnits) {
    if (std::fmod(thousandths, unit.size * kMilli) == 0) {
      return fmt::format("{:.0f}{}", thousandths / (unit.size * kMilli), unit.suffix);
    }
  }
  return fmt::format("{:.0f}m", thousandths);
}

// `kind` is "limits" or "requests".
Amounts Stated(const json& holder, const char* kind) {
  Amounts amounts;
  const json& quantities = api::ValueAt(holder, "/resources"_json_pointer / kind);
  if (quantities.is_object()) {
    for (const auto& item : quantities.items()) {
      amounts[item.key()] = ReadQuantity(item.value());
    }
  }
  return amounts;
}

// A limit stands for a missing request.
Amounts RequestsOf(const json& container) {
  Amounts requests = Stated(container, "requests");
  requests.merge(Stated(container, "limits"));
  return requests;
}

void Add(const Amounts& amounts, Amounts& sum) {
  for (const auto& [resource, amount] : amounts) {
    sum[resource] += amount;
  }
}

void RaiseTo(const Amounts& amounts, Amounts& peak) {
  for (const auto& [resource, amount] : amounts) {
    peak[resource] = std::max(peak[resource], amount);
  }
}

// Init containers run one at a time, beside those earlier ones that go on as sidecars.
Amounts PeakOfContainers(const json& pod_spec) {
  Amounts running;
  Amounts peak;
  for (const json& step : api::ValueAt(pod_spec, "/initContainers"_json_pointer)) {
    Amounts during = running;
    Add(RequestsOf(step), during);
    RaiseTo(during, peak);
    if (api::ValueAt(step, "/restartPolicy"_json_pointer) == "Always") {
      running = during;
    }
  }
  for (const json& container : api::ValueAt(pod_spec, "/containers"_json_pointer)) {
    Add(RequestsOf(container), running);
  }
  RaiseTo(running, peak);
  return peak;
}

}  // namespace

json TotalRequests(const json& pod_spec, int pods) {
  // What a pod asks for as a whole comes first.
  Amounts requests = Stated(pod_spec, "requests");
  requests.merge(PeakOfContainers(pod_spec));
  requests.merge(Stated(pod_spec, "limits"));
  json total = json::object();
  for (const auto& [resource, amount] : requests) {
    if (amount > 0) {
      total[resource] = WriteQuantity(amount * pods);
    }
  }
  return total;
}

}  // namespace tandem::render
