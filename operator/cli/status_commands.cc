// The commands of commands.h that address running deployments.

#include <sys/ioctl.h>
#include <unistd.h>

#include <iostream>
#include <memory>
#include <thread>

#include "common/exit_code.h"
#include "operator/api/names.h"
#include "operator/cli/commands.h"
#include "operator/cli/local/local_source.h"
#include "operator/cli/status/cluster_source.h"
#include "operator/cli/status/report_json.h"
#include "operator/cli/status/report_text.h"
#include "operator/cli/status/watch.h"

namespace tandem::cli {
namespace {

constexpr auto kWatchInterval = std::chrono::seconds(1);

int Refuse(const Error& error) {
  std::cerr << PrintableLine(error.message);
  return kExitFailure;
}

int Print(const std::string& text) {
  return std::cout << text << std::flush
             ? kExitOk
             : Refuse({Code::kUnavailable, "cannot write to standard output"});
}

Result<std::unique_ptr<Source>> Open(const Target& target) {
  if (!target.name.empty() && !api::IsDnsSubdomain(target.name)) {
    return Error{Code::kInvalidArgument,
                 api::Quote(target.name) + " cannot be the name of a PDDeployment"};
  }
  if (!target.namespace_name.empty() && !api::IsDnsLabel(target.namespace_name)) {
    return Error{Code::kInvalidArgument,
                 api::Quote(target.namespace_name) + " cannot be the name of a namespace"};
  }
  if (target.local) {
    return MakeLocalSource(target.namespace_name);
  }
  kube::ConfigSources sources = kube::SourcesFromEnvironment();
  sources.kubeconfig = target.kubeconfig;
  sources.context = target.context;
  Result<kube::Config> config = kube::LoadConfig(sources);
  if (!config.ok()) {
    const bool has_none = config.error().code == Code::kNotFound && target.kubeconfig.empty();
    return Error{config.error().code,
                 config.error().message + (has_none ? "; for tandem up, pass --local" : "")};
  }
  if (!target.namespace_name.empty()) {
    config->namespace_name = target.namespace_name;
  }
  return MakeClusterSource(*config);
}

// Nothing unless standard output is a terminal that can be redrawn.
std::optional<Screen> FindScreen() {
  const char* kind = std::getenv("TERM");
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 ||
      (kind != nullptr && std::string_view(kind) == "dumb")) {
    return std::nullopt;
  }
  return size.ws_row > 0 && size.ws_col > 0 ? Screen{size.ws_row, size.ws_col} : Screen();
}

// Until a signal, or until nobody reads the output.
int Watch(Source& source, const std::string& name, bool as_json) {
  WatchPrinter printer(source.DescribeEmpty());
  while (true) {
    const Result<Reports> reports = source.Gather(name);
    const kube::WallTime now = std::chrono::system_clock::now();
    std::string news;
    if (as_json) {
      news = printer.JsonLine(reports);
    } else if (const std::optional<Screen> screen = FindScreen()) {
      news = printer.Redraw(reports, now, *screen);
    } else {
      news = printer.Block(reports, now);
    }
    if (Print(news) != kExitOk) {
      return kExitFailure;
    }
    std::this_thread::sleep_for(kWatchInterval);
  }
}

}  // namespace

int ShowStatus(const Target& target, const StatusOptions& options) {
  const auto opened = Open(target);
  if (!opened.ok()) {
    return Refuse(opened.error());
  }
  Source& source = **opened;
  const bool as_json = options.output == "json";
  if (options.watch) {
    return Watch(source, target.name, as_json);
  }
  const Result<Reports> reports = source.Gather(target.name);
  if (!reports.ok()) {
    return Refuse(reports.error());
  }
  if (as_json) {
    return Print(FormatJson(*reports, JsonLayout::kIndented));
  }
  return Print(reports->empty() ? PrintableLine(source.DescribeEmpty())
                                : FormatText(*reports, std::chrono::system_clock::now()));
}

int Resume(const Target& target) {
  if (target.name.empty()) {
    return Refuse({Code::kInvalidArgument, "the name is empty"});
  }
  const auto source = Open(target);
  if (!source.ok()) {
    return Refuse(source.error());
  }
  const auto done = (*source)->Resume(target.name);
  if (!done.ok()) {
    return Refuse(done.error());
  }
  std::string text;
  for (const std::string& sentence : *done) {
    text += PrintableLine(sentence);
  }
  return Print(text);
}

}  // namespace tandem::cli
