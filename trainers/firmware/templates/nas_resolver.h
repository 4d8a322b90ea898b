// The operators that this model uses, and no others.
#ifndef NAS_RESOLVER_H
#define NAS_RESOLVER_H

#include "tensorflow/lite/micro/micro_mutable_op_resolver.h"

using NasResolver = tflite::MicroMutableOpResolver<{{ operators | length }}>;

inline TfLiteStatus nas_add_operators(NasResolver &resolver) {
{% for name in operators %}
    TF_LITE_ENSURE_STATUS(resolver.Add{{ name }}());
{% endfor %}
    return kTfLiteOk;
}

#endif
