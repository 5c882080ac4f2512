#pragma once

#include <nlohmann/json_fwd.hpp>

#include "operator/plan/observed.h"

// Merge patches that undo edits to what we rendered, or null if there are none. What the server or
// others have added beside it, such as node ports and more labels, stays.
namespace tandem::plan {

nlohmann::json LabelPatch(const nlohmann::json& rendered, const Labels& labels);

nlohmann::json ServicePatch(const nlohmann::json& rendered, const ObservedService& service);

nlohmann::json BudgetPatch(const nlohmann::json& rendered, const ObservedSpec& budget);

// Here an addition counts as an edit, since it changes who is let in.
nlohmann::json NetworkPolicyPatch(const nlohmann::json& rendered, const ObservedSpec& policy);

}  // namespace tandem::plan
