#include "nas_test_vectors.h"
{% for name, values in vectors.items() %}

{{ values | c_declaration("nas_test_" + name) }} = {{ values | c_values }};
{% endfor %}
