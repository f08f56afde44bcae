// Compiles only if functions.h and binding.h agree with TensorFlow's own headers.
#include <stddef.h>

#include "tensorflow/c/c_api.h"

#define F(result, name, parameters, arguments) \
  _Static_assert(__builtin_types_compatible_p(__typeof__(&name), result(*) parameters), #name " differs");
#define V(name, parameters, arguments) F(void, name, parameters, arguments)
#include "functions.h"
#undef F
#undef V

#ifdef WRONG_PROTOTYPE  // shows that this check can fail
_Static_assert(__builtin_types_compatible_p(__typeof__(&TF_Dim), int (*)(const TF_Tensor*, int)), "TF_Dim differs");
#endif

#define TF_Code our_Code
#define TF_DataType our_DataType
#define TF_Buffer our_Buffer
#define TF_Output our_Output
#define TF_TString our_TString
#define TF_Status our_Status
#include "binding.h"
#undef TF_Code
#undef TF_DataType
#undef TF_Buffer
#undef TF_Output
#undef TF_TString

#define SAME_SIZE(type) \
  _Static_assert(sizeof(TF_##type) == sizeof(our_##type) && _Alignof(TF_##type) == _Alignof(our_##type), #type)
#define SAME_FIELD(type, field) _Static_assert(offsetof(TF_##type, field) == offsetof(our_##type, field), #field)
SAME_SIZE(Code);
SAME_SIZE(DataType);
SAME_SIZE(Buffer);
SAME_SIZE(Output);
SAME_SIZE(TString);
SAME_FIELD(Buffer, data);
SAME_FIELD(Buffer, length);
SAME_FIELD(Output, oper);
SAME_FIELD(Output, index);
