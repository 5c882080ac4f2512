#include "operator/reconcile/reconciler.h"

#include <algorithm>
#include <utility>

#include "common/log.h"
#include "operator/api/parse.h"
#include "operator/plan/actions.h"
#include "operator/reconcile/writer.h"

namespace tandem::reconcile {

Reconciler::Reconciler(kube::Client& client, Caches& caches, runtime::EventRecorder& events,
                       render::Options options, api::Scenes scenes)
    : client_(client),
      caches_(caches),
      events_(events),
      options_(std::move(options)),
      scenes_(std::move(scenes)),
      stuck_pods_(client) {}

Result<Reconciler::Revisit> Reconciler::Reconcile(const kube::ObjectKey& key) {
  const auto deployment = caches_.deployments.Find(key);
  // The garbage collector removes what it owned.
  if (!deployment || deployment->meta.deleting) {
    stuck_pods_.Forget(key);
    return Revisit();
  }
  const api::Parsed parsed = api::ParsePDDeployment(deployment->object, scenes_);
  if (parsed.deployment) {
    return Converge(*deployment, render::Render(*parsed.deployment, options_));
  }
  TANDEM_RETURN_IF_ERROR(
      Publish(*deployment, plan::PlanRefusedStatus(deployment->object, api::Describe(parsed.errors),
                                                   caches_.ObjectsOf(deployment->meta),
                                                   std::chrono::system_clock::now())));
  return Revisit();
}

Result<Reconciler::Revisit> Reconciler::Converge(const Deployment& deployment,
                                                 const render::Rendering& rendering) {
  const kube::WallTime now = std::chrono::system_clock::now();
  plan::Observed observed = caches_.ObjectsOf(deployment.meta);
  const plan::Plan plan = plan::PlanActions(rendering, observed, now);
  const WriteReport report = Writer(client_, caches_, deployment).Perform(plan.actions);
  // After a passing failure, whether the server would refuse us is unknown: status stays as it is.
  if (!report.status.ok() && !report.refusal) {
    return report.status.error();
  }
  if (!plan.actions.empty()) {
    observed = caches_.ObjectsOf(deployment.meta);
  }

  Revisit revisit;
  if (stuck_pods_.Explain(deployment.meta.key, observed.pods, now)) {
    revisit = StuckPods::kInterval;
  }
  if (plan.review_at) {
    revisit = std::min<Duration>(revisit.value_or(Duration::max()), *plan.review_at - now);
  }
  TANDEM_RETURN_IF_ERROR(Publish(
      deployment, plan::PlanStatus(deployment.object, rendering, observed, report.refusal, now)));
  TANDEM_RETURN_IF_ERROR(report.status);
  return revisit;
}

Status Reconciler::Publish(const Deployment& deployment, const plan::StatusPlan& status) {
  if (!status.changed) {
    return {};
  }
  TANDEM_ASSIGN_OR_RETURN(nlohmann::json written,
                          client_.ApplyStatus(kDeployments, deployment.meta, status.status));
  caches_.deployments.RecordWrite(std::move(written));
  for (const plan::Announcement& announcement : status.announcements) {
    log::Info("{}: {}: {}", deployment.meta.key.ToString(), announcement.reason,
              announcement.message);
    events_.Record({.resource = kDeployments,
                    .about = deployment.meta,
                    .warning = announcement.warning,
                    .reason = announcement.reason,
                    .message = announcement.message});
  }
  return {};
}

}  // namespace tandem::reconcile
