#pragma once

#include "operator/api/field_error.h"
#include "operator/api/types.h"

namespace tandem::api {

// Reports each mount, in the scene's template or a role's, that names no volume, or that would hide
// the weights or Tandem's own files. The spec has its scene, and may have other mistakes.
void CheckMounts(const Spec& spec, FieldErrors& errors);

}  // namespace tandem::api
