#include "agent/shm/shared_memory.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace tandem::shm {

void SharedMemory::Unmap::operator()(void* address) const {
  munmap(address, bytes);
}

Result<SharedMemory> SharedMemory::Create(const Kind& kind) {
  const std::string failure =
      fmt::format("cannot get {} bytes for {}", kind.bytes, kind.description);
  UniqueFd fd(memfd_create(kind.label, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!fd.valid() || fallocate(fd.get(), 0, 0, kind.bytes) != 0 ||
      fcntl(fd.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return ErrnoError(failure);
  }
  TANDEM_ASSIGN_OR_RETURN(SharedMemory memory, Map(kind, std::move(fd)));
  *static_cast<Preamble*>(memory.address()) = {kind.magic, kLayoutVersion};
  return memory;
}

Result<SharedMemory> SharedMemory::Attach(const Kind& kind, UniqueFd fd) {
  Preamble preamble{};
  if (pread(fd.get(), &preamble, sizeof preamble, 0) != sizeof preamble ||
      preamble.magic != kind.magic) {
    return Error{Code::kInvalidArgument,
                 fmt::format("descriptor {} is not {}; this program is started by tandem-agent",
                             fd.get(), kind.description)};
  }
  if (preamble.version != kLayoutVersion) {
    return Error{Code::kFailedPrecondition,
                 fmt::format("{} has version {}, and this rank speaks {}", kind.description,
                             preamble.version, kLayoutVersion)};
  }
  struct stat file {};
  if (fstat(fd.get(), &file) != 0 || static_cast<size_t>(file.st_size) != kind.bytes) {
    return Error{Code::kDataLoss, fmt::format("{} has {} bytes, not {}", kind.description,
                                              file.st_size, kind.bytes)};
  }
  if (fcntl(fd.get(), F_SETFD, FD_CLOEXEC) != 0) {
    return ErrnoError("cannot keep shared memory from child processes");
  }
  return Map(kind, std::move(fd));
}

Result<SharedMemory> SharedMemory::Map(const Kind& kind, UniqueFd fd) {
  const std::string failure =
      fmt::format("cannot map the {} bytes of {}", kind.bytes, kind.description);
  void* address =
      mmap(nullptr, kind.bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, fd.get(), 0);
  if (address == MAP_FAILED) {
    return ErrnoError(failure);
  }
  return SharedMemory(std::move(fd), address, kind.bytes);
}

}  // namespace tandem::shm
