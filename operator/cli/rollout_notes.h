#pragma once

#include "operator/api/field_error.h"
#include "operator/api/types.h"

namespace tandem::cli {

// Adds what may surprise in spec.rollout, which shows only at the next edit.
void NoteRollout(const api::PDDeployment& deployment, api::FieldErrors& notes);

}  // namespace tandem::cli
