#include "common/tls/secret_watch.h"

#include "common/log.h"
#include "common/sleep.h"

namespace tandem::tls {
namespace {

// The kubelet itself takes a minute or more to show a change.
constexpr auto kLookInterval = std::chrono::seconds(2);

}  // namespace

Result<std::unique_ptr<SecretWatch>> SecretWatch::Start(Options options,
                                                        prometheus::Registry& registry) {
  std::unique_ptr<SecretWatch> watch(new SecretWatch(std::move(options), registry));
  if (const Status loaded = watch->Look(); !loaded.ok()) {
    return loaded.error().Within(
        fmt::format("the {} Secret in {}", watch->options_.name, watch->options_.folder));
  }
  watch->thread_ = std::jthread(std::bind_front(&SecretWatch::Follow, watch.get()));
  return watch;
}

SecretWatch::SecretWatch(Options options, prometheus::Registry& registry)
    : options_(std::move(options)), report_(options_.name, registry) {}

Status SecretWatch::Look() {
  TANDEM_ASSIGN_OR_RETURN(SecretFiles files, ReadSecretFolder(options_.folder));
  if (files == in_use_) {
    return {};
  }
  TANDEM_ASSIGN_OR_RETURN(const std::optional<Date> expiry, options_.adopt(files));
  if (std::exchange(in_use_, std::move(files))) {
    log::Info("using a new version of the {} Secret", options_.name);
  }
  report_.NoteUse(expiry);
  return {};
}

// A broken version is tried again each time, since it may only be too early for its certificate.
void SecretWatch::Follow(const std::stop_token& stop) {
  for (Sleep(kLookInterval, stop); !stop.stop_requested(); Sleep(kLookInterval, stop)) {
    report_.NoteCheck(Look());
  }
}

}  // namespace tandem::tls
