#pragma once

#include <memory>

#include "octile/tensor.h"
#include "runtime/ort.h"

namespace octile {

/// A copy, because the runtime's own buffer would keep the session's whole arena alive. A map gives its values in the
/// order of its keys. A sequence gives its elements stacked, or end to end if their shapes differ. Text and an empty
/// optional give an undefined tensor.
Tensor copy_out(OrtValue* value);

/// The same, but a tensor stays in the runtime's buffer.
Tensor borrow_out(const std::shared_ptr<OrtValue>& value);

}  // namespace octile
