#include "operator/plan/intent.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "operator/api/parse.h"
#include "operator/kube/fields.h"
#include "operator/plan/certificates.h"
#include "operator/plan/scaling.h"
#include "operator/render/stored.h"

namespace tandem::plan {
namespace {

using api::Role;
using nlohmann::json;
using render::Rendering;
using render::StoredRendering;

struct Shelved {
  const ObservedConfigMap* config_map = nullptr;
  StoredRendering stored;
};

// Oldest first. One that is damaged is left out, and so gets deleted.
std::vector<Shelved> ReadAll(const Observed& observed, const Rendering& newest) {
  std::vector<Shelved> all;
  for (const ObservedConfigMap& config_map : observed.config_maps) {
    if (!config_map.stored_rendering) {
      continue;
    }
    const Result<json> document = kube::ParseObject(*config_map.stored_rendering);
    if (auto stored = document.ok() ? render::ReadStored(*document, newest) : std::nullopt) {
      all.push_back({&config_map, *std::move(stored)});
    }
  }
  std::ranges::stable_sort(all, std::less(), [](const Shelved& entry) {
    return std::pair(entry.stored.generation, entry.stored.renewal);
  });
  return all;
}

bool HaveSamePods(const Rendering& left, const Rendering& right, Role role) {
  return render::UnrenewedHash(render::RoleOf(left, role)) ==
         render::UnrenewedHash(render::RoleOf(right, role));
}

// The latest renewal of the spec's rendering.
std::vector<Shelved>::iterator FindOwn(const api::PDDeployment& deployment, const json& spec,
                                       std::vector<Shelved>& shelf) {
  auto own = shelf.end();
  for (auto entry = shelf.begin(); entry != shelf.end(); ++entry) {
    const int renewal = entry->stored.renewal;
    if (entry->stored.spec == spec &&
        entry->config_map->meta.key.name == render::StoredName(deployment, spec, renewal) &&
        (own == shelf.end() || renewal > own->stored.renewal)) {
      own = entry;
    }
  }
  return own;
}

// A partition counts old instances, and could not tell stale ones from a canary's fallback.
bool NeedsRenewal(const Rendering& rendering, const Observed& observed) {
  const std::set<std::string> stale = StaleTemplates(observed);
  const bool is_held = rendering.rollout.paused || rendering.rollout.partition.value > 0;
  return !is_held && (stale.contains(rendering.prefill.template_hash) ||
                      stale.contains(rendering.decode.template_hash));
}

// `base` with just the roles replaced that the edit since then has changed. Both specs are rendered
// here and now, so that only the edit shows and not what has changed in the operator.
std::optional<Rendering> Amend(const StoredRendering& base, json object,
                               const api::PDDeployment& deployment, const api::Scenes& scenes,
                               const Rendering& newest) {
  object["spec"] = base.spec;
  const api::Parsed parsed = api::ParsePDDeployment(object, scenes);
  if (!parsed.deployment ||
      parsed.deployment->spec.rollout.refresh != deployment.spec.rollout.refresh) {
    return std::nullopt;
  }
  const Rendering before = render::Render(*parsed.deployment, base.options);
  const Rendering after = render::Render(deployment, base.options);
  Rendering amended = base.rendering;
  for (const Role role : api::kRoles) {
    if (HaveSamePods(before, after, role)) {
      continue;
    }
    // The stored image may not understand what this operator renders otherwise than its own did.
    const Rendering& source = HaveSamePods(before, base.rendering, role) ? after : newest;
    if (role != Role::kRouter && source.revision != amended.revision) {
      return std::nullopt;
    }
    render::CopyPods(role, source, amended);
  }
  return amended;
}

// Goes on from the stored rendering that it shares most roles with, and else from the latest.
StoredRendering RenderEdit(const json& object, const api::PDDeployment& deployment,
                           const std::vector<Shelved>& shelf, const Renderer& renderer,
                           const Rendering& newest) {
  StoredRendering best = {.options = renderer.options, .rendering = newest};
  ptrdiff_t most_shared = 0;
  for (const Shelved& entry : shelf) {
    std::optional<Rendering> amended =
        Amend(entry.stored, object, deployment, renderer.scenes, newest);
    if (!amended) {
      continue;
    }
    const ptrdiff_t shared = std::ranges::count_if(api::kRoles, [&](Role role) {
      return HaveSamePods(*amended, entry.stored.rendering, role);
    });
    if (shared > 0 && shared >= most_shared) {
      most_shared = shared;
      best = {.options = entry.stored.options, .rendering = *std::move(amended)};
    }
  }
  return best;
}

}  // namespace

const Rendering* Intent::Find(Role role, std::string_view template_hash) const {
  if (render::RoleOf(rendering, role).template_hash == template_hash) {
    return &rendering;
  }
  for (const Earlier& entry : earlier) {
    if (render::RoleOf(entry.rendering, role).template_hash == template_hash) {
      return &entry.rendering;
    }
  }
  return nullptr;
}

Intent ResolveIntent(const json& object, const api::PDDeployment& deployment,
                     const Observed& observed, const Renderer& renderer) {
  const Rendering newest = render::Render(deployment, renderer.options);
  std::vector<Shelved> shelf = ReadAll(observed, newest);
  const json spec = render::SpecOfPods(kube::At(object, {"spec"}));

  Intent intent;
  const auto store = [&](StoredRendering stored) {
    stored.generation = deployment.generation;
    stored.spec = spec;
    intent.stored_name = render::StoredName(deployment, spec, stored.renewal);
    intent.to_store = render::StoredConfigMap(deployment, stored);
    intent.rendering = std::move(stored.rendering);
  };
  const auto own = FindOwn(deployment, spec, shelf);
  if (own == shelf.end()) {
    store(RenderEdit(object, deployment, shelf, renderer, newest));
  } else if (NeedsRenewal(own->stored.rendering, observed)) {
    StoredRendering renewed = own->stored;
    ++renewed.renewal;
    render::RenewPods(renewed.rendering);
    store(std::move(renewed));
  } else {
    intent.stored_name = own->config_map->meta.key.name;
    intent.stored_at = own->config_map->created;
    intent.rendering = std::move(own->stored.rendering);
    shelf.erase(own);
  }
  for (Shelved& entry : shelf) {
    intent.earlier.push_back({entry.config_map->meta.key.name, std::move(entry.stored.rendering)});
  }
  intent.has_newer = !std::ranges::all_of(
      api::kRoles, [&](Role role) { return HaveSamePods(intent.rendering, newest, role); });
  TakeCountsFromScalers(kube::At(object, {"status"}), observed, intent.rendering);
  return intent;
}

}  // namespace tandem::plan
