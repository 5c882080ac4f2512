#pragma once

#include <string>
#include <string_view>

#include "common/result.h"

namespace tandem::agent {

// The text of one of the pod's annotations, from the folder in which the kubelet shows them. Empty
// if the pod has no such annotation, or no such folder.
Result<std::string> ReadAnnotation(const std::string& info_folder, std::string_view name);

}  // namespace tandem::agent
