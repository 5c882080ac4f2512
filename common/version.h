#pragma once

namespace tandem {

const char* Version();

}  // namespace tandem
