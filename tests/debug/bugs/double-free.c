/* The error path frees a request that its caller frees too. */
#include <stdlib.h>

#include "apart.h"

struct request {
        long length, checked;
};

APART static int validate(struct request *request) {
        if (request->length > 100) {
                free(request); /* fault */
                return -1;
        }
        request->checked = 1;
        return 0;
}

APART static int serve(long length) {
        struct request *request = calloc(1, sizeof(*request));
        int status;

        request->length = length;
        status = validate(request);
        free(request);
        return status;
}

int main(void) {
        return serve(10) + serve(60) + serve(400);
}
