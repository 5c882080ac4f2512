// A rank that serves like tandem-worker, and misbehaves when a test tells it to. See README.md.

#include <cstdlib>

#include "agent/worker/rank.h"
#include "common/exit_code.h"
#include "common/log.h"
#include "e2e/workers/faulty_backend.h"
#include "e2e/workers/misdeeds.h"

namespace tandem::faulty {
namespace {

Status Serve(const OrderFolder& folder) {
  TANDEM_RETURN_IF_ERROR(Obey(folder, {.moment = "start"}));
  return worker::ServeRank([&](const v1::LoadModel& settings, const worker::RankContext& rank) {
    return LoadFaultyBackend(folder, settings, rank);
  });
}

}  // namespace
}  // namespace tandem::faulty

int main(int argc, char** argv) {
  constexpr std::string_view kFlag = "--orders=";
  tandem::log::Init("rank");
  const char* rank = std::getenv("TANDEM_RANK");
  if (argc != 2 || !std::string_view(argv[1]).starts_with(kFlag) || rank == nullptr) {
    tandem::log::Error("give `faulty-worker --orders=FOLDER` to an agent as its workerCommand");
    return tandem::kExitUsage;
  }
  const tandem::Status status = tandem::faulty::Serve({argv[1] + kFlag.size(), rank});
  if (!status.ok()) {
    tandem::log::Error("{}", status.error().message);
    return tandem::kExitFailure;
  }
  return tandem::kExitOk;
}
