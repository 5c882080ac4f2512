#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "operator/api/types.h"

// What the scheduler is told about an instance as a whole.
namespace tandem::render {

// For a role's pod template, once the scene's and the user's are merged into it.
void ApplyPlacement(const api::Spec& spec, api::Role role, nlohmann::json& pod);

// A PodGroup without a name, for instances made of `pod`. Null without gang scheduling.
nlohmann::json PodGroupTemplate(const api::PDDeployment& deployment, api::Role role,
                                const nlohmann::json& pod);

// Fills in what ApplyPlacement left open: the name of the pod's life, which is also its PodGroup's,
// and the labels that select that life's pods. The template may have been stored by an earlier
// release, so what it leaves open is a format: an annotation that is just $(TANDEM_LIFE) or
// $(TANDEM_MEMBER), and a required pod affinity that selects the life $(TANDEM_LIFE). The pod has
// its labels already.
void PlaceInLife(const std::string& name, const nlohmann::json& labels, nlohmann::json& pod);

}  // namespace tandem::render
