// Does what glog's LOG(FATAL) and CHECK() expand to. Debian's package of its headers conflicts with
// libc++'s.
namespace google {
struct LogMessageFatal {
        LogMessageFatal(const char *file, int line);
        ~LogMessageFatal();
        void *members[32];
};
} // namespace google

__attribute__((noinline)) static void charge(int cents) {
        if (cents < 5)
                google::LogMessageFatal(__FILE__, __LINE__);
}

int main(int argc, char **) {
        charge(argc);
}
