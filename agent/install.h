#pragma once

#include <string>

#include "common/result.h"

namespace tandem::agent {

// Copies this program, its libraries, its loader and tandem-keeper into `folder`, so that
//   FOLDER/ld.so --library-path FOLDER/lib FOLDER/tandem-agent
// runs in any image, whatever its libc. No variable is involved, so the engine's own library search
// is left alone. Running it again replaces the copies.
Status InstallSelf(const std::string& folder);

}  // namespace tandem::agent
