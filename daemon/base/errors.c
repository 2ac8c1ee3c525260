#include "daemon/base/errors.h"

const char *ptd_error_name(int code) {
        switch (code) {
        case -EINVAL:
        case -ERANGE:
        case -EBADMSG:
                return "io.ptd.Control.InvalidArgument";
        case -EACCES:
        case -EPERM:
                return "io.ptd.Control.PermissionDenied";
        case -ENOENT:
        case -ESRCH:
                return "io.ptd.Control.NoSuchTarget";
        case PTD_NO_SUCH_RECORDING:
                return "io.ptd.Control.NoSuchRecording";
        case PTD_NO_SUCH_BUNDLE:
                return "io.ptd.Control.NoSuchBundle";
        case -EEXIST:
                return "io.ptd.Control.AlreadyExists";
        case PTD_OUTSIDE_STORE:
                return "io.ptd.Control.OutsideStore";
        case -EDQUOT:
                return "io.ptd.Control.OverBudget";
        case -EBUSY:
                return "io.ptd.Control.Busy";
        case -EOPNOTSUPP:
                return "io.ptd.Control.NotSupported";
        case -ENOSPC:
                return "io.ptd.Control.NoSpace";
        case PTD_LIMIT_EXCEEDED:
        case -EMSGSIZE:
                return "io.ptd.Control.LimitExceeded";
        default:
                return "io.ptd.Control.Failed";
        }
}
