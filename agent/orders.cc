#include "agent/orders.h"

#include <google/protobuf/util/json_util.h>

#include <nlohmann/json.hpp>

#include "agent/engine/adapter_check.h"
#include "agent/engine/annotations.h"
#include "agent/engine/external/json_text.h"
#include "common/order_digest.h"

namespace tandem::agent {
namespace {

using nlohmann::json;

constexpr std::string_view kAdaptersFile = "adapters";
constexpr std::string_view kCommandFile = "command";
constexpr size_t kMaxIdBytes = 64;
constexpr double kLongestProfileSeconds = 60;

Error Mistake(std::string message) {
  return {Code::kInvalidArgument, std::move(message)};
}

// Fills in the arguments of the verb that it returns.
Result<Command::Verb> ReadVerb(const json& order, Command& command) {
  const std::string verb = TextOf(order, "verb");
  if (verb == "reload") {
    return Command::Verb::kReload;
  }
  if (verb == "profile") {
    const auto seconds = order.find("seconds");
    if (seconds == order.end() || !seconds->is_number() || *seconds <= 0 ||
        *seconds > kLongestProfileSeconds) {
      return Mistake(fmt::format("a profile lasts for up to {} seconds", kLongestProfileSeconds));
    }
    command.length = std::chrono::ceil<std::chrono::milliseconds>(
        std::chrono::duration<double>(seconds->get<double>()));
    return Command::Verb::kProfile;
  }
  if (verb == "log-level") {
    const std::optional<log::Level> level = log::ParseLevel(TextOf(order, "level"));
    if (!level) {
      return Mistake("the level must be debug, info, warn or error");
    }
    command.level = *level;
    return Command::Verb::kLogLevel;
  }
  return Mistake("this agent knows only the commands reload, profile and log-level");
}

Result<AdapterOrder> ParseAdapterOrder(const std::string& text) {
  AdapterOrder order{.digest = OrderDigest(text)};
  if (text.empty()) {
    return order;
  }
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  if (const auto parsed = google::protobuf::util::JsonStringToMessage(text, &order.set, options);
      !parsed.ok()) {
    return Mistake("their annotation is malformed: " + parsed.message().as_string());
  }
  TANDEM_RETURN_IF_ERROR(CheckAdapters(order.set));
  return order;
}

// An error if it has no id, so that nobody could find its refusal.
Result<Command> ParseCommand(const std::string& text) {
  const json order = ParseOrNull(text);
  Command command{.id = TextOf(order, "id")};
  if (command.id.empty() || command.id.size() > kMaxIdBytes) {
    return Mistake(fmt::format("a command must be JSON with an id of up to {} bytes", kMaxIdBytes));
  }
  command.verb = ReadVerb(order, command);
  return command;
}

}  // namespace

OrderReader::OrderReader(std::string info_folder, RankControl& control)
    : info_folder_(std::move(info_folder)), control_(control) {
  HasChanged(kCommandFile, command_);
}

void OrderReader::Look() {
  if (HasChanged(kAdaptersFile, adapters_)) {
    if (const Result<AdapterOrder> order = ParseAdapterOrder(adapters_); order.ok()) {
      control_.SetAdapters(*order);
    } else {
      log::Warn("keeping the adapters as they are: {}", order.error().message);
    }
  }
  if (HasChanged(kCommandFile, command_) && !command_.empty()) {
    if (const Result<Command> command = ParseCommand(command_); command.ok()) {
      control_.Submit(*command);
    } else {
      log::Warn("{}", command.error().message);
    }
  }
}

bool OrderReader::HasChanged(std::string_view name, std::string& text) const {
  Result<std::string> now = ReadAnnotation(info_folder_, name);
  // A file can seem to be missing at the moment when a kubelet replaces it.
  if (now.ok() && now->empty() && !text.empty()) {
    now = ReadAnnotation(info_folder_, name);
  }
  if (!now.ok() || *now == text) {
    return false;
  }
  text = *std::move(now);
  return true;
}

}  // namespace tandem::agent
