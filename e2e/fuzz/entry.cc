#include "e2e/fuzz/target.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tandem::fuzz::Try({reinterpret_cast<const char*>(data), size});
  return 0;
}
