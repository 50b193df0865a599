export const admissionKeys = {};
