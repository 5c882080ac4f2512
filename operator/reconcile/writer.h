#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/result.h"
#include "operator/kube/client.h"
#include "operator/plan/actions.h"
#include "operator/plan/problem.h"
#include "operator/reconcile/caches.h"

namespace tandem::reconcile {

struct WriteReport {
  // The first failure, which calls for another pass.
  Status status;
  // The first failure that the user has to mend.
  std::optional<plan::Problem> refusal;
  // The names of the Secrets whose certificates were renewed.
  std::vector<std::string> renewed;
};

// Carries out one pass's actions for one deployment.
class Writer {
 public:
  Writer(kube::Client& client, Caches& caches, const Deployment& owner);

  // Stops with kAborted if the deployment has been edited or deleted since the plan was made.
  WriteReport Perform(const std::vector<plan::Action>& actions);

 private:
  Status CheckOwner(const nlohmann::json& latest) const;
  Status CheckOwnerOnServer();
  Status CheckOwnerInCache() const;

  Status Write(const plan::Action& action);
  Status Create(const plan::Action& action);
  Status CreateSecret(plan::Action action);
  Status Renew(const plan::Action& action);
  Status Reclaim(const plan::Action& action);
  Status Patch(const kube::Resource& resource, const kube::ObjectMeta& target,
               const nlohmann::json& patch);
  Status SetStatus(const plan::Action& action);
  Status Delete(const plan::Action& action);

  kube::Client& client_;
  Caches& caches_;
  const Deployment& owner_;
};

}  // namespace tandem::reconcile
