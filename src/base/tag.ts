// The bound on a tag that a filter or a grant names.

export const MAX_TAG_BYTES = 255;
