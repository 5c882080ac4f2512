#pragma once

#include "operator/api/fields.h"
#include "operator/api/types.h"

namespace tandem::api {

inline constexpr Range kMaxSeqLenRange = {16, 1'048'576};

// A role's `config`, in a scene or in a deployment, laid over `defaults`.
NativeConfig ReadNativeConfig(Fields fields, const NativeConfig& defaults);

// Reports the settings on which the roles differ although KV could then not pass between them.
void CheckRolesAgree(const NativeConfig& prefill, const NativeConfig& decode, FieldErrors& errors);

}  // namespace tandem::api
