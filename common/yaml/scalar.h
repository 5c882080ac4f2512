#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace tandem::yaml {

// The value of an unquoted scalar under kubectl's rules, which are those of YAML 1.1 without
// timestamps and base 60. `.inf` and `.nan` come back as such, although JSON cannot hold them.
nlohmann::json ResolvePlainScalar(const std::string& text);

// An integer if `number` is whole, because kubectl sends 2.0 and 2e3 as 2 and 2000.
nlohmann::json WholeAsInteger(double number);

}  // namespace tandem::yaml
