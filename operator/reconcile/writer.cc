#include "operator/reconcile/writer.h"

#include <algorithm>
#include <utility>

#include "common/log.h"
#include "operator/kube/fields.h"
#include "operator/plan/certificates.h"
#include "operator/plan/drift.h"
#include "operator/reconcile/generations.h"
#include "operator/render/labels.h"

namespace tandem::reconcile {
namespace {

using nlohmann::json;
using plan::Action;
using plan::Reason;
using plan::Verb;

std::string Name(const Action& action) {
  return fmt::format("{} {}", action.resource.kind, action.target.key.name);
}

// Nothing for the failures that a retry mends: a stale view, or a server that is away.
std::optional<plan::Problem> AsRefusal(const Action& action, const Error& error) {
  switch (error.code) {
    case Code::kAlreadyExists:
      return plan::Problem{Reason::kNameConflict, error.message};
    case Code::kPermissionDenied:
      if (error.message.find(" quota: ") != std::string::npos) {
        return plan::Problem{Reason::kQuotaExceeded, error.message};
      }
      [[fallthrough]];
    case Code::kInvalidArgument:
    // Such as an admission webhook that does not answer.
    case Code::kInternal:
      return plan::Problem{
          action.verb == Verb::kCreate ? Reason::kCreateRefused : Reason::kUpdateRefused,
          error.message};
    default:
      return std::nullopt;
  }
}

bool StartsPods(const Action& action) {
  return action.verb == Verb::kCreate &&
         (action.resource == kube::kPods || action.resource == kube::kPodGroups);
}

// A pod must not start on a ConfigMap, Secret or PodGroup that is missing or someone else's. And
// what made the server refuse one pod, such as a quota, holds for the next of its template. Above
// all, a pod after a gap would make its instance look as if it had lost one. Other templates go on,
// so that a refused edit blocks no repair.
bool HoldsBack(const Action& failed, const Action& next) {
  if (failed.verb != Verb::kCreate || !StartsPods(next)) {
    return false;
  }
  if (failed.resource == kube::kSecrets) {
    const json& volumes = kube::At(next.body, {"spec", "volumes"});
    return std::any_of(volumes.begin(), volumes.end(), [&](const json& volume) {
      return kube::TextAt(volume, {"secret", "secretName"}) == failed.target.key.name;
    });
  }
  if (failed.resource == kube::kConfigMaps) {
    return std::ranges::count(next.needs, failed.target.key.name) > 0;
  }
  const auto template_of = [](const Action& action) {
    return kube::TextAt(action.body, {"metadata", "labels", render::kTemplateHashLabel});
  };
  return StartsPods(failed) && template_of(failed) == template_of(next);
}

}  // namespace

Writer::Writer(kube::Client& client, Caches& caches, const Deployment& owner)
    : client_(client), caches_(caches), owner_(owner) {}

WriteReport Writer::Perform(const std::vector<Action>& actions) {
  if (actions.empty()) {
    return {};
  }
  // Watches keep no order between kinds, so we may hear that the garbage collector took a pod
  // before we hear that its deployment is gone.
  if (const Status current = CheckOwnerOnServer(); !current.ok()) {
    return {current};
  }
  WriteReport report;
  std::vector<const Action*> failures;
  for (const Action& action : actions) {
    if (const Status current = CheckOwnerInCache(); !current.ok()) {
      return {.status = current, .renewed = std::move(report.renewed)};
    }
    const auto holds_it_back = [&](const Action* failed) { return HoldsBack(*failed, action); };
    if (std::ranges::any_of(failures, holds_it_back)) {
      continue;
    }
    const Status written = Write(action);
    if (written.ok()) {
      if (action.verb == Verb::kRenew) {
        report.renewed.push_back(action.target.key.name);
      }
      continue;
    }
    const Error error = written.error().Within(Name(action));
    failures.push_back(&action);
    if (report.status.ok()) {
      report.status = error;
    }
    if (!report.refusal) {
      report.refusal = AsRefusal(action, error);
    }
  }
  return report;
}

Status Writer::CheckOwner(const json& latest) const {
  const kube::FieldPath generation = {"metadata", "generation"};
  const kube::ObjectMeta meta = kube::MetaOf(latest);
  if (meta.uid != owner_.meta.uid || meta.deleting ||
      kube::NumberAt(latest, generation) != kube::NumberAt(owner_.object, generation)) {
    return Error{Code::kAborted, "the deployment changed during the pass"};
  }
  return {};
}

Status Writer::CheckOwnerOnServer() {
  TANDEM_ASSIGN_OR_RETURN(const json latest, client_.Get(kDeployments, owner_.meta.key));
  return CheckOwner(latest);
}

Status Writer::CheckOwnerInCache() const {
  const auto latest = caches_.deployments.Find(owner_.meta.key);
  return latest ? CheckOwner(latest->object) : CheckOwner(json());
}

Status Writer::Write(const Action& action) {
  if (action.verb == Verb::kCreate) {
    return action.resource == kube::kSecrets ? CreateSecret(action) : Create(action);
  }
  if (action.verb == Verb::kRenew) {
    return Renew(action);
  }
  if (action.verb == Verb::kSetStatus) {
    return SetStatus(action);
  }
  return action.verb == Verb::kPatch ? Patch(action.resource, action.target, action.body)
                                     : Delete(action);
}

Status Writer::Create(const Action& action) {
  Result<json> created = client_.Create(action.resource, action.body);
  if (!created.ok()) {
    return created.error().code == Code::kAlreadyExists ? Reclaim(action) : created.error();
  }
  log::Info("{}: created {}", owner_.meta.key.ToString(), Name(action));
  caches_.RecordWrite(action.resource, *std::move(created));
  return {};
}

Status Writer::CreateSecret(Action action) {
  // RSA keys take seconds to make, which a name that is taken must not cost at each pass.
  const Result<json> existing = client_.Get(action.resource, action.target.key);
  if (existing.ok()) {
    return Reclaim(action);
  }
  if (existing.error().code != Code::kNotFound) {
    return existing.error();
  }
  TANDEM_ASSIGN_OR_RETURN(action.body["data"], NextGeneration(action.body, tls::Today()));
  plan::Seal(action.body);
  return Create(action);
}

Status Writer::Renew(const Action& action) {
  TANDEM_ASSIGN_OR_RETURN(const json secret, client_.Get(action.resource, action.target.key));
  // A second renewal would outrun the pods that have yet to see the first.
  if (kube::MetaOf(secret).resource_version != action.target.resource_version) {
    return Error{Code::kAborted, "it has changed since the plan was made"};
  }
  json patch = action.body;
  TANDEM_ASSIGN_OR_RETURN(patch["data"], NextGeneration(secret, tls::Today()));
  plan::Seal(patch);
  for (const char* name : plan::kIssuedFiles) {
    patch["data"].emplace(name, nullptr);
  }
  return Patch(action.resource, action.target, patch);
}

// The name is taken. If it is by our own object, either the answer to an earlier request was lost
// or someone removed the label that we watch.
Status Writer::Reclaim(const Action& action) {
  TANDEM_ASSIGN_OR_RETURN(json existing, client_.Get(action.resource, action.target.key));
  const kube::ObjectMeta meta = kube::MetaOf(existing);
  if (meta.controller.uid != owner_.meta.uid) {
    // Usual after a delete and a quick apply, while the earlier deployment's pods drain.
    if (meta.deleting) {
      return Error{Code::kAlreadyExists, "waiting for an earlier one of this name to terminate"};
    }
    return Error{Code::kAlreadyExists,
                 "exists and does not belong to this PDDeployment; delete it, or give the "
                 "PDDeployment another name"};
  }
  const json patch = plan::LabelPatch(action.body, plan::LabelsOf(existing));
  if (!patch.is_null()) {
    return Patch(action.resource, meta, patch);
  }
  caches_.RecordWrite(action.resource, std::move(existing));
  return {};
}

Status Writer::Patch(const kube::Resource& resource, const kube::ObjectMeta& target,
                     const json& patch) {
  TANDEM_ASSIGN_OR_RETURN(json patched, client_.Patch(resource, target, patch));
  log::Info("{}: updated {} {}", owner_.meta.key.ToString(), resource.kind, target.key.name);
  caches_.RecordWrite(resource, std::move(patched));
  return {};
}

Status Writer::SetStatus(const Action& action) {
  TANDEM_ASSIGN_OR_RETURN(json written,
                          client_.ApplyStatus(action.resource, action.target, action.body));
  caches_.RecordWrite(action.resource, std::move(written));
  return {};
}

Status Writer::Delete(const Action& action) {
  Status deleted = client_.Delete(action.resource, action.target);
  if (!deleted.ok() && deleted.error().code != Code::kNotFound) {
    return deleted;
  }
  log::Info("{}: deleted {}", owner_.meta.key.ToString(), Name(action));
  caches_.RecordDeletion(action.resource, action.target);
  return {};
}

}  // namespace tandem::reconcile
