// The commands of commands.h that show running deployments, and resume them.

#include <sys/ioctl.h>
#include <unistd.h>

#include <thread>

#include "common/console.h"
#include "common/exit_code.h"
#include "operator/cli/commands.h"
#include "operator/cli/status/report_json.h"
#include "operator/cli/status/report_text.h"
#include "operator/cli/status/watch.h"
#include "operator/cli/target.h"

namespace tandem::cli {
namespace {

constexpr auto kWatchInterval = std::chrono::seconds(1);

// Nothing unless standard output is a terminal that can be redrawn.
std::optional<Screen> FindScreen() {
  winsize size{};
  if (!CanRedraw(STDOUT_FILENO) || ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) {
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
  const auto opened = OpenTarget(target);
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
  const auto source = OpenTarget(target);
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
