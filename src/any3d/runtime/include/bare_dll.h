
// What the C runtime's start-up code would define, for a Windows DLL that is linked without it.
extern "C" {
int _fltused;  // the compiler refers to it wherever floats are used

// The loader gives each thread a copy of what lies between these two, and writes the copy's slot into the index.
__attribute__((section(".tls"))) char any3d_tls_start;
__attribute__((section(".tls$ZZZ"))) char any3d_tls_end;
unsigned _tls_index;

struct Any3dTlsDirectory {
  void *start, *end, *index, *callbacks;
  unsigned zero_fill, characteristics;
};
extern const Any3dTlsDirectory _tls_used = {&any3d_tls_start, &any3d_tls_end, &_tls_index, nullptr, 0, 0};
}
