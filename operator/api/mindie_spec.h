#pragma once

#include "operator/api/engine.h"

namespace tandem::api::mindie {

// Checks what MindIE asks of a spec outside its roles, and settles which TLS channels are on.
void CheckSpec(Resolution& resolution);

}  // namespace tandem::api::mindie
