#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "common/result.h"

// The API server's failures, with its own message and these codes:
//   kNotFound, kAlreadyExists   NotFound, AlreadyExists
//   kAborted                    Conflict: a UID or resource version precondition failed
//   kOutOfRange                 Expired, Gone, or a resource version from the future: list again
//   kInvalidArgument            Invalid, BadRequest and other mistakes in the request
//   kUnauthenticated            Unauthorized
//   kPermissionDenied           Forbidden, by RBAC, quota or admission
//   kUnavailable                TooManyRequests, ServiceUnavailable, a failing proxy
//   kDeadlineExceeded           Timeout
//   kInternal                   the rest
namespace tandem::kube {

// From a Status object.
Error ErrorFromStatus(const nlohmann::json& status);

// From a failed response, whose body may be a proxy's and not JSON.
Error ErrorFromResponse(int http_status, std::string_view body);

}  // namespace tandem::kube
