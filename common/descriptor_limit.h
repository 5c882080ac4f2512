#pragma once

#include <sys/resource.h>

namespace tandem {

// The usual soft limit of 1024 descriptors is far below our own limits on connections.
inline void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
  }
}

}  // namespace tandem
