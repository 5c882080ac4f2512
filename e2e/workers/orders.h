#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/result.h"
#include "common/unique_fd.h"

namespace tandem::faulty {

struct Order {
  std::string verb;
  // The rest of its line.
  std::string arguments;
  bool standing = false;
};

// The folder through which a test gives orders, as README.md describes it. Any thread may use it.
class OrderFolder {
 public:
  OrderFolder(std::string path, std::string rank);

  // This process's orders for the moment. It removes those that are given once.
  [[nodiscard]] std::vector<Order> Take(std::string_view moment) const;

  // Says on standard error and in the journal that the order is being carried out.
  void Record(const Order& order) const;

  // A descriptor that is readable when a file has been moved into the folder.
  [[nodiscard]] Result<UniqueFd> Watch() const;

 private:
  std::string path_;
  std::string rank_;
};

}  // namespace tandem::faulty
