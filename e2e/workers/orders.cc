#include "e2e/workers/orders.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/inotify.h>

#include <sstream>

#include "common/clock.h"
#include "common/files.h"

namespace tandem::faulty {
namespace {

constexpr size_t kMaxFileBytes = 64 << 10;

// Most of the time there is no such file.
void ReadOrders(const std::string& path, std::vector<Order>& orders) {
  const Result<std::string> text = ReadFile(path, kMaxFileBytes);
  std::istringstream lines(text.ok() ? *text : "");
  for (std::string line; std::getline(lines, line);) {
    Order order{.standing = path.ends_with(".always")};
    std::istringstream words(line);
    if (words >> order.verb) {
      std::getline(words >> std::ws, order.arguments);
      orders.push_back(order);
    }
  }
}

}  // namespace

OrderFolder::OrderFolder(std::string path, std::string rank)
    : path_(std::move(path)), rank_(std::move(rank)) {}

std::vector<Order> OrderFolder::Take(std::string_view moment) const {
  std::vector<Order> orders;
  const std::string taken = fmt::format("{}/taken-{}", path_, gettid());
  for (const std::string& target :
       {fmt::format("pid-{}", getpid()), "rank-" + rank_, std::string("any")}) {
    const std::string stem = fmt::format("{}/{}.{}", path_, target, moment);
    // Of all the processes that try, one succeeds.
    if (rename((stem + ".once").c_str(), taken.c_str()) == 0) {
      ReadOrders(taken, orders);
      unlink(taken.c_str());
    }
    ReadOrders(stem + ".always", orders);
  }
  return orders;
}

void OrderFolder::Record(const Order& order) const {
  const std::string text = order.verb + (order.arguments.empty() ? "" : " ") + order.arguments;
  fmt::print(stderr, "faulty-worker: {}\n", text);
  const std::string entry =
      fmt::format("{:.6f} {} {} {}\n", ToSeconds(Now().time_since_epoch()), getpid(), rank_, text);
  const std::string path = path_ + "/journal";
  const UniqueFd journal(open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644));
  if (write(journal.get(), entry.data(), entry.size()) < 0) {
    Abort(ErrnoError(path).message);
  }
}

Result<UniqueFd> OrderFolder::Watch() const {
  UniqueFd watch(inotify_init1(IN_CLOEXEC));
  if (!watch.valid() || inotify_add_watch(watch.get(), path_.c_str(), IN_MOVED_TO) < 0) {
    return ErrnoError("cannot watch " + path_);
  }
  return watch;
}

}  // namespace tandem::faulty
