#include "e2e/workers/faulty_backend.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <thread>

#include "agent/worker/llama/llama_backend.h"
#include "e2e/workers/misdeeds.h"

namespace tandem::faulty {
namespace {

using worker::Backend;
using worker::BatchToken;
using worker::RankContext;

// Obeys the orders for "now" as they arrive.
void WatchForOrders(const OrderFolder& folder, const RankContext& rank,
                    const std::stop_token& stop) {
  const UniqueFd arrivals = folder.Watch().value();
  const UniqueFd stopped(eventfd(0, EFD_CLOEXEC));
  const std::stop_callback wake(stop, [&] { eventfd_write(stopped.get(), 1); });
  std::array<pollfd, 2> watched = {
      {{.fd = arrivals.get(), .events = POLLIN}, {.fd = stopped.get(), .events = POLLIN}}};
  std::array<char, 4096> events{};
  do {
    // A device error has been reported already, and there is no call to fail.
    std::ignore = Obey(folder, {.moment = "now", .rank = &rank});
    TEMP_FAILURE_RETRY(poll(watched.data(), watched.size(), -1));
  } while (!stop.stop_requested() && read(arrivals.get(), events.data(), events.size()) > 0);
}

class FaultyBackend final : public Backend {
 public:
  FaultyBackend(OrderFolder folder, RankContext rank, const v1::LoadModel& settings,
                std::unique_ptr<Backend> real)
      : folder_(std::move(folder)),
        rank_(std::move(rank)),
        decodes_(!settings.tokenizes()),
        real_(std::move(real)) {}

  [[nodiscard]] const worker::Vocabulary& vocabulary() const override {
    return real_->vocabulary();
  }
  [[nodiscard]] v1::ModelShare share() const override { return real_->share(); }

  Status WarmUp() override {
    watcher_ =
        std::jthread([this](const std::stop_token& stop) { WatchForOrders(folder_, rank_, stop); });
    TANDEM_RETURN_IF_ERROR(Obey(folder_, {.moment = "warm-up", .rank = &rank_}));
    return real_->WarmUp();
  }

  Status Forward(std::span<const BatchToken> batch) override {
    TANDEM_RETURN_IF_ERROR(
        Obey(folder_, {.moment = "step", .rank = &rank_, .decodes = decodes_, .batch = batch}));
    return real_->Forward(batch);
  }

  std::span<const float> Logits(size_t index) override { return real_->Logits(index); }
  Result<std::string> ExportKv(uint32_t slot) override { return real_->ExportKv(slot); }
  Status ImportKv(uint32_t slot, std::string_view kv, uint32_t tokens) override {
    return real_->ImportKv(slot, kv, tokens);
  }
  void ClearKv(uint32_t slot) override { real_->ClearKv(slot); }
  Status CutKv(uint32_t slot, uint32_t tokens) override { return real_->CutKv(slot, tokens); }
  void ScrubKv() override { real_->ScrubKv(); }
  Result<std::unique_ptr<worker::Adapter>> LoadAdapter(const std::string& path) override {
    TANDEM_RETURN_IF_ERROR(Obey(folder_, {.moment = "adapter", .rank = &rank_}));
    return real_->LoadAdapter(path);
  }
  [[nodiscard]] Status CheckCanReload() const override { return real_->CheckCanReload(); }
  void ApplyAdapters(std::span<const worker::ScaledAdapter> adapters) override {
    real_->ApplyAdapters(adapters);
  }

 private:
  const OrderFolder folder_;
  const RankContext rank_;
  const bool decodes_;
  std::unique_ptr<Backend> real_;
  std::jthread watcher_;
};

}  // namespace

Result<std::unique_ptr<Backend>> LoadFaultyBackend(const OrderFolder& folder,
                                                   v1::LoadModel settings,
                                                   const RankContext& rank) {
  TANDEM_RETURN_IF_ERROR(Obey(folder, {.moment = "load", .rank = &rank}));
  settings.set_needs_device(false);
  TANDEM_ASSIGN_OR_RETURN(std::unique_ptr<Backend> real, worker::LoadLlamaBackend(settings, rank));
  return {std::make_unique<FaultyBackend>(folder, rank, settings, std::move(real))};
}

}  // namespace tandem::faulty
