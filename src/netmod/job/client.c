/* PMIx calls in the project's terms. */
#include "netmod/job/client.h"

const pmix_info_t vmi_pmix_fence_settings[2] = {
    {.key = VMI_PMIX_OWN_CLIENT, .value = {PMIX_BOOL, {.flag = true}}},
    {.key = PMIX_COLLECT_DATA, .value = {PMIX_BOOL, {.flag = true}}},
};

vmi_status vmi_pmix_failure(pmix_status_t status, const char *action, struct vmi_error *error)
{
    if (status == PMIX_ERR_NOT_SUPPORTED)
        return vmi_fail(error, VMI_UNSUPPORTED,
                        "cannot %s under this launcher; start the program with mpirun", action);
    return vmi_fail(error, VMI_FAILED, "cannot %s: PMIx reports %s", action,
                    PMIx_Error_string(status));
}

vmi_status vmi_pmix_share(const char *key, const void *bytes, size_t size, struct vmi_error *error)
{
    pmix_status_t status = PMIX_SUCCESS;
    if (bytes) {
        pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *) bytes, size}};
        status = PMIx_Put(PMIX_GLOBAL, key, &value);
    }
    if (status == PMIX_SUCCESS)
        status = PMIx_Commit();
    if (status == PMIX_SUCCESS)
        status = PMIx_Fence(NULL, 0, vmi_pmix_fence_settings, 2);
    if (status != PMIX_SUCCESS)
        return vmi_pmix_failure(status, "exchange addresses with the other ranks", error);
    return VMI_OK;
}

static pmix_status_t get(const pmix_proc_t *self, pmix_rank_t rank, const char *key, bool optional,
                         pmix_value_t **value)
{
    pmix_proc_t owner = *self;
    owner.rank = rank;
    const pmix_info_t local = {.key = PMIX_OPTIONAL, .value = {PMIX_BOOL, {.flag = optional}}};
    return PMIx_Get(&owner, key, &local, 1, value);
}

pmix_status_t vmi_pmix_fetch(const pmix_proc_t *self, pmix_rank_t rank, const char *key,
                             bool optional, struct vmi_writer *bytes)
{
    pmix_value_t *value = NULL;
    pmix_status_t status = get(self, rank, key, optional, &value);
    if (status != PMIX_SUCCESS)
        return status;
    if (value->type == PMIX_BYTE_OBJECT)
        vmi_write_raw(bytes, value->data.bo.bytes, value->data.bo.size);
    else if (value->type == PMIX_STRING && value->data.string)
        vmi_write_raw(bytes, value->data.string, strlen(value->data.string) + 1);
    else
        status = PMIX_ERR_TYPE_MISMATCH;
    PMIX_VALUE_RELEASE(value);
    return status;
}

uint32_t vmi_pmix_number(const pmix_proc_t *self, pmix_rank_t rank, const char *key,
                         uint32_t fallback)
{
    pmix_value_t *value = NULL;
    if (get(self, rank, key, true, &value) != PMIX_SUCCESS)
        return fallback;
    uint32_t number = fallback;
    if (value->type == PMIX_UINT32 || value->type == PMIX_INT)
        number = value->data.uint32;
    PMIX_VALUE_RELEASE(value);
    return number;
}
